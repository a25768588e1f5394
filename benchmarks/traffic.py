"""HTTP clients that cost little, since they share the cores with the server that they time."""

import json
import re
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)

# A path with its query, and a body to POST or None.
Call = tuple[str, object]


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Server:
    port: int
    key: str

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=300)

    def send(self, connection: socket.socket, call: Call) -> None:
        path, body = call
        content = json.dumps(body) if body else ""
        head = f"{'POST' if body else 'GET'} /api/v1/{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        head += f"Content-Length: {len(content)}\r\n" * bool(body)
        connection.sendall(f"{head}Authorization: Bearer {self.key}\r\n\r\n{content}".encode())

    def milliseconds(self, calls: Iterator[Call], count: int, seconds: float) -> list[float]:
        """One client's waits for so many calls, or for as many as fit in the time, one at least."""
        waits, end = [], time.perf_counter() + seconds
        with self.connect() as connection:
            while not waits or (len(waits) < count and time.perf_counter() < end):
                start = time.perf_counter()
                self.send(connection, next(calls))
                _receive(connection)
                waits.append(1000 * (time.perf_counter() - start))
        return waits

    def per_second(self, calls: Iterator[Call], clients: int, seconds: float) -> float:
        """Each client sends its next call as soon as it has an answer."""
        with ExitStack() as cleanup, selectors.DefaultSelector() as ready:
            start, answered = time.perf_counter(), 0
            for _ in range(clients):
                connection = cleanup.enter_context(self.connect())
                ready.register(connection, selectors.EVENT_READ, connection)
                self.send(connection, next(calls))
            while ready.get_map():
                for key, _ in ready.select():
                    _receive(key.data)
                    answered += 1
                    if time.perf_counter() < start + seconds:
                        self.send(key.data, next(calls))
                    else:
                        ready.unregister(key.data)
        return answered / (time.perf_counter() - start)

    def paced(self, calls: Iterator[Call], rate: float, is_over: Callable[[], bool]) -> list[float]:
        """The waits of calls at a steady rate. Each counts from when it was due to be sent."""
        waits, due = [], time.perf_counter()
        with self.connect() as connection:
            while not waits or not is_over():
                due += 1 / rate
                is_late = (pause := due - time.perf_counter()) < 0
                time.sleep(max(pause, 0))
                # A sleep that overruns is the client's delay, and a queue is the server's.
                start = due if is_late else time.perf_counter()
                self.send(connection, next(calls))
                _receive(connection)
                waits.append(1000 * (time.perf_counter() - start))
        return waits


def _receive(connection: socket.socket) -> None:
    received = b""
    while True:
        if not (part := connection.recv(2**20)):
            raise Failed("The server closed the connection.")
        head, ended, body = (received := received + part).partition(b"\r\n\r\n")
        if ended and (length := _LENGTH.search(head)) and len(body) >= int(length[1]):
            break
    if head[9:12] != b"200":
        raise Failed(f"{head[9:12].decode()} {body[:200].decode()}")
