import pytest

from ppsr_party.api import keys
from tests.api import Api
from tests.shop import fill
from workers.presence import redis_client

ORIGIN = "https://shop.example"


class Pages:
    """Makes the callers that a shop's pages can be."""

    def __init__(self, server):
        self.server = server
        self.key = keys.issue(name="pages", scopes=["browser"], origins=[ORIGIN])

    def visitor(self, address="192.0.2.1"):
        return Api(self.key, address, Origin=ORIGIN)

    def guest(self, address="192.0.2.1", **headers):
        return self._with(self.visitor(address).post("tokens", ""), address, **headers)

    def user(self, user_id, server=None):
        return self._with((server or self.server).post("tokens", {"user_id": user_id}), "192.0.2.1")

    def _with(self, issued, address, **headers):
        page = Api(issued["token"], address, Origin=ORIGIN, **headers)
        page.user_id = issued["user_id"]
        return page


@pytest.fixture
def pages(api, settings):
    """Of the shop, in which only the price is public. No address has used any allowance."""
    settings.PPSR_PUBLIC_ATTRIBUTES = ["price"]
    counters = redis_client(settings.REDIS_URL)
    for counter in counters.keys("ppsr:requests:*"):
        counters.delete(counter)
    fill(api)
    return Pages(api)


@pytest.fixture(params=["visitor", "guest", "user"])
def page(request, pages):
    """Each kind of page in turn."""
    made = pages.user("ann") if request.param == "user" else getattr(pages, request.param)()
    made.kind = request.param
    return made
