"""What one account with very many events on one item does to that item, and to others' lists."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, repeat
from statistics import median
from uuid import uuid4

import httpx
import numpy as np
from contender import Contender
from stalls import LISTS_PER_SECOND
from traffic import Call

BATCH_ROWS = 10_000
EVENTS_PER_SECOND = 5
# The note is not committed, so no web process can make the count first.
TIME_A_COUNT = """
import time
from django.db import transaction
from recommender.models import User
from recommender.popularity import counting, models
for _ in range(3):
    with transaction.atomic():
        models.Recount.objects.create(users=[User.objects.get(external_id="{}").pk])
        start = time.perf_counter()
        counting.count()
        print(1000 * (time.perf_counter() - start))
"""


class Trial:
    """It adds an item, the account and five ordinary users, and `erase` takes them away again."""

    def __init__(self, stack: Contender) -> None:
        self.stack, self.name = stack, uuid4().hex
        self.own_list: Call = f"recommendations?user_id={self.name}", None
        self._seconds_ago = count()
        self._post("items", [{"item_id": self.name, "categories": [self.name]}])

    def figures(self, events: int) -> Iterator[tuple[str, float]]:
        """How far the item moves, and how the work grows with the account's events."""
        self._post("feedback", [self._play(f"{self.name}-{number}") for number in range(5)])
        by_five = self._score_once_not(0)
        yield "the item's score from five users", by_five
        sent = 0
        for total in (events // 4, events // 2, events):
            while sent < total:
                rows = [self._play(self.name) for _ in range(min(BATCH_ROWS, total - sent))]
                self._post("feedback", rows)
                sent += len(rows)
            counts = self.stack.run("shell", "-v0", "-c", TIME_A_COUNT.format(self.name))
            yield f"a count after {total:,} events, ms", median(map(float, counts.split()))
            waits = self.stack.server.milliseconds(repeat(self.own_list), 5, 60)
            yield f"its own list after {total:,} events, ms", median(waits)
        yield "the item's score from the account", self._score_once_not(by_five) - by_five

    def keep_playing(self, is_over: Callable[[], bool]) -> None:
        plays = (("feedback", [self._play(self.name)]) for _ in count())
        self.stack.server.paced(plays, EVENTS_PER_SECOND, is_over)

    def keep_asking(self, is_over: Callable[[], bool]) -> None:
        """Each request follows the last answer at once."""
        while not is_over():
            self.stack.server.milliseconds(repeat(self.own_list), 5, 0.5)

    def erase(self) -> float:
        """Returns the seconds until the account's vote had left the list."""
        before = self._score()
        self._send("DELETE", "users", params={"user_id": self.name})
        start = time.monotonic()
        self._score_once_not(before)
        seconds = time.monotonic() - start
        self._send("DELETE", "items", params={"item_id": self.name})
        return seconds

    def _play(self, user: str) -> dict[str, object]:
        at = time.time() - next(self._seconds_ago)
        return {"user_id": user, "item_id": self.name, "type": "play", "timestamp": at}

    def _score(self) -> float:
        answer = self._send("GET", "popular-items", params={"category": self.name})
        return answer.json()["items"][0]["score"]

    def _score_once_not(self, old: float) -> float:
        deadline = time.monotonic() + 60
        while (score := self._score()) == old:
            if time.monotonic() > deadline:
                raise RuntimeError("The item's score did not change within a minute.")
            time.sleep(0.05)
        return score

    def _post(self, route: str, rows: object) -> None:
        self._send("POST", route, json=rows)

    def _send(self, method: str, route: str, **options: object) -> httpx.Response:
        server = self.stack.server
        url = f"http://127.0.0.1:{server.port}/api/v1/{route}"
        headers = {"Authorization": f"Bearer {server.key}"}
        sent = httpx.request(method, url, headers=headers, timeout=300, trust_env=False, **options)
        return sent.raise_for_status()


def measure(
    stack: Contender, lists: Iterator[Call], events: int, seconds: float
) -> Iterator[tuple[str, float]]:
    """Each figure with its name. The three states take turns, since a machine's speed drifts."""
    trial = Trial(stack)
    yield from trial.figures(events)
    states: dict[str, Callable[[Callable[[], bool]], None]] = {
        "is idle": lambda is_over: None,
        "goes on playing": trial.keep_playing,
        "asks for lists": trial.keep_asking,
    }
    waits: dict[str, list[float]] = {name: [] for name in states}
    with ThreadPoolExecutor(1) as beside:
        for name in [*states] * 3:
            end = time.monotonic() + seconds

            def is_over(end: float = end) -> bool:
                return time.monotonic() > end

            doing = beside.submit(states[name], is_over)
            waits[name] += stack.server.paced(lists, LISTS_PER_SECOND, is_over)
            doing.result()
    for name, found in waits.items():
        yield f"others' p99 while it {name}, ms", float(np.percentile(found, 99))
    yield "its erasure shows after, s", trial.erase()
