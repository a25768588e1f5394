"""Free ports on the loopback interface."""

import secrets
import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ppsr_tools.stack.errors import StackError

LOOPBACK = "127.0.0.1"
# Below the range used for outgoing connections, which could take a kept port at any moment.
CANDIDATES = range(20_000, 32_000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As the servers do, so that connections closed a moment ago do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


@contextmanager
def reserved(numbers: Iterable[int]) -> Iterator[None]:
    """Keeps other programs off ports that have been chosen, and whose servers start later."""
    with ExitStack() as held:
        for number in numbers:
            held.enter_context(socket.create_server((LOOPBACK, number)))
        yield


def free_port(avoid: Collection[int] = ()) -> int:
    for _ in range(1000):
        port = secrets.choice(CANDIDATES)
        if port not in avoid and is_free(port):
            return port
    raise StackError(f"Found no free port on {LOOPBACK}.")
