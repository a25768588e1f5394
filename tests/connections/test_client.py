"""A shop's whole integration, through the Python client."""

import httpx
import pytest
from ppsr_client import ApiError, AsyncClient, Client

from tests.connections.conftest import RETURN_TO


@pytest.fixture(params=["sync", "async"])
def ppsr(request, shop):
    """Calls the client's method of that name, and waits for it."""

    def answer(call):
        path = call.url.raw_path.decode()
        reply = shop.api.client.generic(call.method, path, call.content, "application/json")
        return httpx.Response(reply.status_code, headers=reply.headers, content=reply.content)

    kind = Client if request.param == "sync" else AsyncClient
    client = kind("https://recommender.example", "key", transport=httpx.MockTransport(answer))

    def call(name, *arguments):
        result = getattr(client, name)(*arguments)
        if kind is Client:
            return result
        # Nothing here suspends, and Django refuses queries inside an event loop.
        with pytest.raises(StopIteration) as end:
            result.send(None)
        return end.value.value

    return call


def test_a_user_connects_and_disconnects(ppsr, shop):
    query = shop.agree(ppsr("start_connection", "ann", RETURN_TO))
    assert ppsr("finish_connection", "ann", query | {"user_id": "eve", "page": "2"}) == "connected"
    assert shop.links() == {"ann": "ada"}
    assert ppsr("is_connected", "ann")
    ppsr("disconnect", "ann")
    assert not ppsr("is_connected", "ann")

    query = shop.refuse(ppsr("start_connection", "ann", RETURN_TO))
    assert ppsr("finish_connection", "ann", query) == "declined"
    with pytest.raises(ApiError, match="wrong_issuer"):
        ppsr("finish_connection", "ann", query | {"iss": "https://other.example"})
