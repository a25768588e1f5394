"""Ctrl-C, SIGTERM and a closed terminal, treated alike."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Raise `KeyboardInterrupt` at the first such signal, and let later ones pass.

    The clean-up that follows is therefore not cut short. Call the yielded function before a
    clean-up that no signal caused. For the main thread only.
    """
    held = False

    def hold() -> None:
        nonlocal held
        held = True

    def interrupt(*_: object) -> None:
        if not held:
            hold()
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield hold
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
