"""The tail of lists at a steady rate, beside each kind of work that could hold them up."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np
from contender import Contender
from traffic import Call

LISTS_PER_SECOND = 50
ITEM_WRITES_PER_SECOND = 5
STALLED_CONNECTIONS = 100
FILTERED = "item writes, for lists under 20 conditions"
SWAP = "from recommender.training.job import make_live; make_live({})"


def measure(
    stack: Contender, lists: Iterator[Call], filtered: Iterator[Call], nightly: Path, seconds: float
) -> Iterator[tuple[str, float, float]]:
    """For each kind of work its name, and the lists' median and p99. A failed request raises."""

    def write_items(is_over: Callable[[], bool]) -> None:
        writes = (("items", [{"item_id": "item-0", "stock": n}]) for n in count())
        stack.server.paced(writes, ITEM_WRITES_PER_SECOND, is_over)

    def update_stock() -> None:
        end = time.monotonic() + seconds
        write_items(lambda: time.monotonic() > end)

    def load() -> None:
        with stack.start("load", nightly) as loading:
            write_items(lambda: loading.poll() is not None)
            if loading.returncode:
                raise RuntimeError(loading.communicate()[1])

    def swap() -> None:
        ((live,),) = stack.sql("SELECT id FROM recommender_modelversion WHERE is_live")
        stack.run("shell", "-c", SWAP.format(live))
        time.sleep(seconds)

    def stall() -> None:
        halves = (
            b"GET /api/v1/popular-items HTTP/1.1\r\nHost: 127",
            (
                b"POST /api/v1/rerank HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99\r\n"
                b"Authorization: Bearer " + stack.server.key.encode() + b"\r\n\r\n{"
            ),
        )
        with ExitStack() as cleanup:
            for number in range(STALLED_CONNECTIONS):
                cleanup.enter_context(stack.server.connect()).sendall(halves[number % 2])
            time.sleep(seconds)

    works: dict[str, Callable[[], object]] = {
        "idle": lambda: time.sleep(seconds),
        "a load, with item writes": load,
        "a training": lambda: stack.run("train", "--force"),
        "a model swap": swap,
        f"{STALLED_CONNECTIONS} stalled connections": stall,
        FILTERED: update_stock,
    }
    # Every process reads a new filter's values once.
    stack.server.per_second(filtered, 16, seconds / 4)
    with ThreadPoolExecutor(1) as beside:
        for name, work in works.items():
            doing = beside.submit(work)
            asked = filtered if name == FILTERED else lists
            waits = stack.server.paced(asked, LISTS_PER_SECOND, doing.done)
            doing.result()
            yield name, *np.percentile(waits, [50, 99])
