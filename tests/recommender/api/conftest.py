import pytest

from tests.shop import fill

ROUTES = (
    "recommendations",
    "similar-items",
    "popular-items",
    "trending-items",
    "newest-items",
    "rerank",
)


@pytest.fixture
def shop(api):
    fill(api)
    return api


@pytest.fixture
def trained(shop, train):
    train(clusters=2)
    return shop


@pytest.fixture(params=ROUTES)
def ask(request, trained):
    """Asks one route for a list that has room for every space book but the first."""

    def answer(**query):
        query = {"n": 100} | query
        if request.param == "rerank":
            every = [item["item_id"] for item in trained.records("items")]
            return trained.post("rerank", {"item_ids": every, "include_seen": False} | query)
        subject = {"item_id": "space-0"} if request.param == "similar-items" else {}
        return trained.get(request.param, **subject, **query)

    return answer
