import pytest


@pytest.fixture(params=["recommender", "provider"])
def party(request, database, settings):
    settings.ROOT_URLCONF = f"ppsr_site.urls.{request.param}"
    return request.param
