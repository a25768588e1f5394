"""A request as WSGI has it, from an event loop's connection."""

import asyncio
import io
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Result = TypeVar("Result")

# A client is dropped if it takes longer over its headers, or over the next part of a body.
PATIENCE_SECONDS = 10
# So much of a body has arrived before a thread is given the request.
AWAITED_BYTES = 2 * 2**20


class Body(io.RawIOBase):
    """The loop fills it, and a thread reads it. Raises OSError once the client is gone or slow."""

    def __init__(self, receive: Receive) -> None:
        self._receive, self._loop = receive, asyncio.get_running_loop()
        self._arrived, self._has_more = io.BytesIO(), True

    async def fill(self) -> None:
        parts, size = [], 0
        while self._has_more and size <= AWAITED_BYTES:
            async with asyncio.timeout(PATIENCE_SECONDS):
                message = await self._receive()
            if message["type"] != "http.request":
                raise ConnectionResetError
            parts.append(message["body"])
            size, self._has_more = size + len(parts[-1]), message["more_body"]
        self._arrived = io.BytesIO(b"".join(parts))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._arrived.readinto(buffer)) and self._has_more:
            in_loop(self.fill(), self._loop)
        return count


def in_loop(work: Coroutine[Any, Any, Result], loop: asyncio.AbstractEventLoop) -> Result:
    return asyncio.run_coroutine_threadsafe(work, loop).result()


def environ_of(scope: Message) -> dict[str, Any]:
    """With an empty body."""
    host, port = scope["server"] or ("localhost", 0)
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": scope["path"].encode().decode("latin1"),
        "QUERY_STRING": scope["query_string"].decode("latin1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": io.BytesIO(),
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        # With an underscore, a client could pass a header off as one that only the proxy sets.
        if b"_" not in name:
            key = name.decode("latin1").upper().replace("-", "_")
            key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
            text = value.decode("latin1")
            joint = "; " if key == "HTTP_COOKIE" else ","
            environ[key] = f"{environ[key]}{joint}{text}" if key in environ else text
    return environ
