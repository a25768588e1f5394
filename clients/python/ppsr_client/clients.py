"""The two clients. They differ only in how they wait."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Generic, Self, TypeVar, Unpack

import httpx

from ppsr_client.errors import pause_or_raise
from ppsr_client.messages import (
    Answer,
    FallbackOptions,
    ListOptions,
    Record,
    RerankOptions,
    Written,
    batches,
    encode,
)

# An Answer, or what is awaited for one.
Reply = TypeVar("Reply")


class _Lists(Generic[Reply]):
    _http: httpx.Client | httpx.AsyncClient

    def __init__(
        self, url: str, key: str, *, timeout: float = 10, retries: int = 2, **options: Any
    ) -> None:
        """`url` is the recommender's address. Further `options` go to httpx, such as `verify`."""
        self._timeout, self._retries = timeout, retries
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        # A proxy from the environment would read the key, and has a loopback of its own.
        if re.match(r"http://(localhost|127(\.\d+){3}|\[::1\])([:/]|$)", url):
            options.setdefault("trust_env", False)
        self._connect(base_url=f"{url.rstrip('/')}/api/v1/", headers=headers, **options)

    def _connect(self, **options: Any) -> None:
        raise NotImplementedError

    def _list(self, route: str, asked: Record) -> Reply:
        raise NotImplementedError

    def _request(self, method: str, route: str, body: object, query: Record) -> httpx.Request:
        timeout = self._timeout * (6 if isinstance(body, list) else 1)
        content = None if body is None else encode(body)
        url = httpx.URL(route).copy_merge_params(query)
        return self._http.build_request(method, url, content=content, timeout=timeout)

    def recommend(self, **options: Unpack[ListOptions]) -> Reply:
        return self._list("recommendations", options)

    def similar(self, item_id: str, **options: Unpack[FallbackOptions]) -> Reply:
        return self._list("similar-items", {"item_id": item_id, **options})

    def bought_together(self, *item_ids: str, **options: Unpack[FallbackOptions]) -> Reply:
        return self._list("bought-together", {"item_id": item_ids, **options})

    def buy_again(self, **options: Unpack[ListOptions]) -> Reply:
        return self._list("buy-again", options)

    def popular(self, **options: Unpack[ListOptions]) -> Reply:
        return self._list("popular-items", options)

    def trending(self, days: int = 7, **options: Unpack[ListOptions]) -> Reply:
        return self._list("trending-items", {"days": days, **options})

    def newest(self, **options: Unpack[ListOptions]) -> Reply:
        return self._list("newest-items", options)

    def rerank(self, item_ids: Sequence[str], **options: Unpack[RerankOptions]) -> Reply:
        return self._list("rerank", {"item_ids": item_ids, **options})

    def _next_page(self, answer: Answer) -> Reply:
        return self._list(answer.route, {**answer.asked, "cursor": answer.next_cursor})


def _given(asked: Record) -> Record:
    return {name: value for name, value in asked.items() if value is not None}


def _rows_of(body: Any, rows: Sequence[Record], person: Record) -> list[Answer]:
    return [
        Answer.of(answer, row["route"], {**person, **row, "route": None})
        for answer, row in zip(body["rows"], rows, strict=True)
    ]


def _callback(user_id: str, query: Mapping[str, str]) -> Record:
    """Only OAuth's parameters are taken, so the address cannot name the user."""
    given = {name: query[name] for name in ("code", "state", "error", "iss") if name in query}
    return given | {"user_id": user_id}


class Client(_Lists[Answer]):
    """One client may be shared between threads."""

    _http: httpx.Client

    def _connect(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def call(self, method: str, route: str, body: object = None, **query: Any) -> Any:
        """The JSON that any route answers with."""
        for attempt in count():
            outcome: httpx.Response | httpx.TransportError
            try:
                outcome = self._http.send(self._request(method, route, body, query))
                if outcome.is_success:
                    return outcome.json() if outcome.content else None
            except httpx.TransportError as error:
                outcome = error
            time.sleep(pause_or_raise(outcome, attempt, self._retries, self._timeout))
        raise AssertionError

    def _list(self, route: str, asked: Record) -> Answer:
        return Answer.of(self.call("POST", route, _given(asked)), route, asked)

    def page(self, rows: Sequence[Record], **person: Any) -> list[Answer]:
        """Lists with no product twice. Each row has a `route`, and that route's parameters."""
        return _rows_of(self.call("POST", "page", _given({"rows": rows, **person})), rows, person)

    def top_values(self, by: str, **options: Any) -> list[Record]:
        """The user's brands or the like, each as a `value` and a `score`."""
        return list(self.call("POST", "top-values", _given({"by": by, **options}))["values"])

    def audience(self, item_id: str, **options: Any) -> list[Record]:
        """The users most likely to want the item, each as a `user_id` and a `score`."""
        return list(self.call("POST", "audience", _given({"item_id": item_id, **options}))["users"])

    def pages(self, answer: Answer) -> Iterator[Answer]:
        """This answer, and then each later page of its list."""
        yield answer
        while answer.next_cursor:
            yield (answer := self._next_page(answer))

    def write(self, table: str, records: Iterable[Record]) -> Written:
        """Creates or updates any number of records."""
        written = Written()
        for batch in batches(records):
            with written.placing_errors():
                written.add(self.call("POST", table, batch))
        return written

    def read(self, table: str, **ids: str) -> Iterator[Record]:
        """The records with those ids, or all of them."""
        cursor: int | None = 0
        while cursor is not None:
            page = self.call("GET", table, n=1000, cursor=cursor, **ids)
            yield from page["results"]
            cursor = page["next_cursor"]

    def delete(self, table: str, **ids: str | bool) -> None:
        self.call("DELETE", table, **ids)

    def token(self, user_id: str) -> Record:
        """The `token` and `user_id` for the page of a user who has signed in."""
        return dict(self.call("POST", "tokens", {"user_id": user_id}))

    def merge_users(self, guest: str, into: str) -> None:
        self.call("POST", "users/merge", {"from": guest, "into": into})

    def start_connection(self, user_id: str, return_to: str) -> str:
        """Where to send the browser of a user who has pressed Connect."""
        body = {"user_id": user_id, "return_to": return_to}
        return str(self.call("POST", "connections/start", body)["url"])

    def finish_connection(self, user_id: str, query: Mapping[str, str]) -> str:
        """`connected`, `declined` or `unavailable`, given the query sent to `return_to`."""
        return str(self.call("POST", "connections/finish", _callback(user_id, query))["outcome"])

    def is_connected(self, user_id: str) -> bool:
        """Whether to show Disconnect in the place of Connect."""
        return bool(self.call("GET", "connections", user_id=user_id)["connected"])

    def disconnect(self, user_id: str) -> None:
        """Ends the user's link at both parties."""
        self.call("DELETE", "connections", user_id=user_id)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Lists[Awaitable[Answer]]):
    """Like Client, for asyncio."""

    _http: httpx.AsyncClient

    def _connect(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def call(self, method: str, route: str, body: object = None, **query: Any) -> Any:
        for attempt in count():
            outcome: httpx.Response | httpx.TransportError
            try:
                outcome = await self._http.send(self._request(method, route, body, query))
                if outcome.is_success:
                    return outcome.json() if outcome.content else None
            except httpx.TransportError as error:
                outcome = error
            await asyncio.sleep(pause_or_raise(outcome, attempt, self._retries, self._timeout))
        raise AssertionError

    async def _list(self, route: str, asked: Record) -> Answer:
        return Answer.of(await self.call("POST", route, _given(asked)), route, asked)

    async def page(self, rows: Sequence[Record], **person: Any) -> list[Answer]:
        body = await self.call("POST", "page", _given({"rows": rows, **person}))
        return _rows_of(body, rows, person)

    async def top_values(self, by: str, **options: Any) -> list[Record]:
        body = await self.call("POST", "top-values", _given({"by": by, **options}))
        return list(body["values"])

    async def audience(self, item_id: str, **options: Any) -> list[Record]:
        body = await self.call("POST", "audience", _given({"item_id": item_id, **options}))
        return list(body["users"])

    async def pages(self, answer: Answer) -> AsyncIterator[Answer]:
        yield answer
        while answer.next_cursor:
            yield (answer := await self._next_page(answer))

    async def write(self, table: str, records: Iterable[Record]) -> Written:
        written = Written()
        for batch in batches(records):
            with written.placing_errors():
                written.add(await self.call("POST", table, batch))
        return written

    async def read(self, table: str, **ids: str) -> AsyncIterator[Record]:
        cursor: int | None = 0
        while cursor is not None:
            page = await self.call("GET", table, n=1000, cursor=cursor, **ids)
            for record in page["results"]:
                yield record
            cursor = page["next_cursor"]

    async def delete(self, table: str, **ids: str | bool) -> None:
        await self.call("DELETE", table, **ids)

    async def token(self, user_id: str) -> Record:
        return dict(await self.call("POST", "tokens", {"user_id": user_id}))

    async def merge_users(self, guest: str, into: str) -> None:
        await self.call("POST", "users/merge", {"from": guest, "into": into})

    async def start_connection(self, user_id: str, return_to: str) -> str:
        body = {"user_id": user_id, "return_to": return_to}
        return str((await self.call("POST", "connections/start", body))["url"])

    async def finish_connection(self, user_id: str, query: Mapping[str, str]) -> str:
        reply = await self.call("POST", "connections/finish", _callback(user_id, query))
        return str(reply["outcome"])

    async def is_connected(self, user_id: str) -> bool:
        return bool((await self.call("GET", "connections", user_id=user_id))["connected"])

    async def disconnect(self, user_id: str) -> None:
        await self.call("DELETE", "connections", user_id=user_id)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
