import asyncio
import pickle
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest
from ppsr_client import ApiError, AsyncClient, Client, Unavailable, Written, messages

from tests.shop import fill, likes


@pytest.fixture
def ppsr(api, live_server, monkeypatch):
    fill(api)
    monkeypatch.setattr(messages, "BATCH_ROWS", 2)
    with Client(live_server.url, api.key, trust_env=False) as client:
        yield client


def test_batches_keep_an_order_whole(ppsr):
    line = {"type": "purchase", "order_id": "o", "price": Decimal("1.10")}
    lines = likes("ann", *["food-1"] * 3, timestamp=datetime(2024, 5, 31, tzinfo=UTC), **line)
    assert ppsr.write("feedback", iter([*lines, *likes("ann", "food-2")])) == Written(4, 2, 0)
    stored = next(ppsr.read("feedback", user_id="ann"))
    assert (stored["quantity"], stored["price"]) == (3, 1.1)


def test_impressions_and_a_type_of_ones_own(ppsr, monkeypatch):
    ppsr.write("feedback-types", [{"type": "wishlist", "weight": 1.5}])
    answer = ppsr.recommend(user_id="ann", n=3)
    ppsr.write("feedback", [*answer.impressions(), answer.feedback(answer.items[0], "wishlist")])
    assert answer.item_ids[0] not in ppsr.recommend(user_id="ann", n=99).item_ids

    monkeypatch.setattr("ppsr_client.clients.time", SimpleNamespace(sleep=pytest.fail))
    with pytest.raises(ApiError, match="409 in_use"):
        ppsr.delete("feedback-types", type="wishlist")
    ppsr.delete("feedback-types", type="wishlist", with_feedback=True)
    assert [row["type"] for row in ppsr.read("feedback", user_id="ann")] == ["impression"] * 3


def test_an_error_names_the_row_among_all_and_what_was_stored(ppsr):
    with pytest.raises(ApiError, match="Row 3: item_id names 'nothing'") as raised:
        ppsr.write("feedback", likes("ann", "food-1", "food-2", "food-3", "nothing"))
    assert (raised.value.status, raised.value.code, raised.value.stored) == (400, "bad_records", 2)


def test_both_clients_page_through_the_same_list(ppsr, api, live_server):
    async def run():
        async with AsyncClient(live_server.url, api.key, trust_env=False) as client:
            await client.write("feedback", likes("guest", "food-1", "food-2", "food-3"))
            await client.merge_users("guest", "ann")
            await client.delete("feedback", user_id="ann", item_id="food-3")
            rows = [row async for row in client.read("feedback", user_id="ann")]
            first = await client.recommend(user_id="ann", scenario=None)
            return len(rows), [page.item_ids async for page in client.pages(first)]

    rows, pages = asyncio.run(run())
    assert (rows, list(map(len, pages))) == (2, [10, 10, 2])
    assert [page.item_ids for page in ppsr.pages(ppsr.recommend(user_id="ann"))] == pages


def test_both_clients_ask_for_a_storefronts_lists(ppsr, api, live_server, train):
    train(clusters=2)
    rows = [{"route": "newest-items", "n": 20}, {"route": "recommendations", "fields": ["price"]}]

    async def run():
        async with AsyncClient(live_server.url, api.key, trust_env=False) as client:
            page = await client.page(rows, user_id="ann")
            return page, await client.top_values("tags", n=3), await client.audience("food-1", n=2)

    page, values, users = asyncio.run(run())
    first, second = ppsr.page(rows, user_id="ann")
    assert [each.item_ids for each in page] == [first.item_ids, second.item_ids]
    assert (first.item_ids, len(second.items)) == (ppsr.newest(n=20).item_ids, 4)
    assert [len(each.items) for each in ppsr.pages(first)] == [20, 4]
    assert first.impressions()[0]["user_id"] == "ann"
    assert (values, users) == (ppsr.top_values("tags", n=3), ppsr.audience("food-1", n=2))
    assert (len(values), len(users)) == (3, 2)
    assert ppsr.rerank(["food-0", "food-9"], relevance=[1, 5]).item_ids == ["food-9", "food-0"]


@pytest.mark.parametrize(
    ("replies", "error"),
    [
        ([httpx.ReadTimeout("slow"), 503, 204], None),
        ([429, 204], None),
        ([httpx.ConnectError("refused")] * 3, Unavailable),
        ([502] * 3, ApiError),
        ([400], ApiError),
        ([(429, "60")], ApiError),
    ],
)
def test_only_what_may_pass_is_tried_again(replies, error, monkeypatch):
    left = list(replies)

    def reply(request):
        if isinstance(first := left.pop(0), Exception):
            first.request = request
            raise first
        status, wait = first if isinstance(first, tuple) else (first, "1")
        return httpx.Response(status, headers={"Retry-After": wait})

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    client = Client("http://shop.invalid", "key", transport=httpx.MockTransport(reply))
    if error:
        with pytest.raises(error, match=r"shop\.invalid"):
            client.merge_users("guest", "ann")
    else:
        client.merge_users("guest", "ann")
    assert left == []


def test_a_query_in_the_route_is_kept_and_an_error_can_be_pickled(ppsr):
    assert len(ppsr.call("GET", "popular-items?n=2", category="food")["items"]) == 2
    with pytest.raises(ApiError) as raised:
        ppsr.write("feedback", likes("ann", "food-1", "food-2", "nothing"))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.stored) == (ApiError, str(raised.value), 2)


def test_a_request_that_was_too_slow_is_sent_again():
    replies = iter([httpx.Response(408), httpx.Response(200, json=7)])
    transport = httpx.MockTransport(lambda request: next(replies))
    with Client("http://localhost", "key", transport=transport) as client:
        assert client.call("POST", "items", []) == 7
