import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from tests.exchange.conftest import spare_bases, spare_keys, unstarted, world  # noqa: F401


@pytest.fixture
def operator(database):
    """Logs in a member of staff who has only the permissions named, such as "workers.view_job"."""

    def log_in(*permissions, **flags):
        user = User.objects.create(username=f"op{User.objects.count()}", is_staff=True, **flags)
        for name in permissions:
            app, codename = name.split(".")
            found = Permission.objects.get(content_type__app_label=app, codename=codename)
            user.user_permissions.add(found)
        client = Client()
        client.force_login(user)
        return client

    return log_in


@pytest.fixture
def console(operator):
    return operator(is_superuser=True)


def page_of(row, view):
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/{view}/"


def resend(client, url, **changes):
    """Sends a page's form back as a browser would, with some fields changed."""
    form = client.get(url).context["form"]
    values = {field.name: field.value() for field in form}
    filled = {name: each for name, each in values.items() if each is not None and each is not False}
    return client.post(url, filled | changes)
