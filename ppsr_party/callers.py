"""The client that a write is for. One that has stopped waiting must not find it made later."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

# A client may send a write and hang up at once. That one is made, unless it takes longer than this.
GRACE_SECONDS = 0.25


@dataclass
class Caller:
    """Outside a request there is one that waits for ever."""

    is_connected: Callable[[], bool] = lambda: True
    # An erasure or a withdrawal that is under way is finished for it, even if it has gone.
    is_deleting: bool = False
    # It has been told that its request failed.
    is_refused: bool = False
    arrived_at: float = field(default_factory=time.monotonic)

    @property
    def has_gone(self) -> bool:
        is_late = time.monotonic() > self.arrived_at + GRACE_SECONDS
        return self.is_refused or (is_late and not self.is_connected())


of_request: ContextVar[Caller] = ContextVar("caller")


def current() -> Caller:
    return of_request.get(None) or Caller()
