"""Bounds how many of a process's threads wait for one slow thing, so the others stay free."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def one_of(places: threading.Semaphore, *, seconds: float, otherwise: Exception) -> Iterator[None]:
    """Holds one of the places meanwhile. Raises `otherwise` if none is free in that time."""
    if not places.acquire(timeout=seconds):
        raise otherwise
    try:
        yield
    finally:
        places.release()
