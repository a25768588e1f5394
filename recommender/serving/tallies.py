"""How much feedback each item has, kept in step without counting all of it for every request.

A new row counts at once. A changed or deleted row needs a full count, which a small table gets at
once and a large one only now and then, so that counting takes a fixed share of the time. In a web
process, the upkeep's thread makes a large table's counts.
"""

import fcntl
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from django.conf import settings

from ppsr.arrays import Floats, Records
from ppsr.feedback import TYPES
from ppsr.vocabulary import Vocabulary
from ppsr_party import batching
from ppsr_party.records import queries, revisions
from recommender.tables import PEOPLE

DAY_SECONDS = 86_400
# A full count stands for one second for every this many rows that it read.
ROWS_PER_SECOND = 10_000
# A window moves on this often, even if no feedback arrives.
MOVE_SECONDS = 60
KEPT_TALLIES = 64
# Requests add up to about so many new rows themselves.
LOOSE_ROWS = 100
# That is a whole API batch. The earlier rows of a load count once the upkeep has added them.
MOST_LOOSE_ROWS = 10_000

# Every purchase counts, less what was returned of it. Of the other types, only a user's latest row
# about the item does, so that one person's many views do not make it popular.
_SAME = "other.user_id = own.user_id AND other.item_id = own.item_id"
_SUMS = f"""
    WITH counted AS NOT MATERIALIZED (
        SELECT * FROM recommender_feedback WHERE id > %(after)s AND id <= %(last)s
            AND timestamp BETWEEN to_timestamp(%(start)s) AND to_timestamp(%(end)s)
    ), weighed (item_id, timestamp, weight) AS (
        SELECT item_id, timestamp, CASE WHEN value = 0 THEN 0 ELSE %(purchase)s * CASE type
            WHEN 'purchase' THEN 1 ELSE -LEAST(1, COALESCE(quantity / (
                SELECT quantity FROM recommender_feedback AS other
                WHERE {_SAME} AND type = 'purchase' AND timestamp <= own.timestamp AND quantity > 0
                ORDER BY timestamp DESC LIMIT 1
            ), 0))
        END END FROM counted AS own WHERE type IN ('purchase', 'return')
        UNION ALL
        SELECT item_id, timestamp, CASE
            WHEN value = 0 THEN 0
            WHEN type = 'rating' AND value >= %(high_from)s THEN %(high_rating)s
            WHEN type = 'rating' AND value <= %(low_up_to)s THEN %(low_rating)s
            {" ".join(f"WHEN type = '{name}' THEN %({name})s" for name in TYPES)}
        END FROM counted AS own WHERE type NOT IN ('purchase', 'return') AND NOT EXISTS (
            SELECT FROM recommender_feedback AS other WHERE {_SAME} AND other.type = own.type
                AND (other.timestamp, other.id) > (own.timestamp, own.id)
        )
    ), sums AS (
        SELECT item_id, count(*), sum(
            weight * exp(LEAST(0, (date_part('epoch', timestamp) - %(now)s) * %(fading)s))
        ) FROM weighed GROUP BY item_id
    )
    SELECT string_agg(int8send(item_id) || float8send(sum), ''), sum(count)::bigint FROM sums
"""
# The last row, the oldest transaction that is running, and the next one to start.
_HORIZON = """
    SELECT COALESCE(max(id), 0), pg_snapshot_xmin(pg_current_snapshot())::text::bigint,
        pg_snapshot_xmax(pg_current_snapshot())::text::bigint
    FROM recommender_feedback
"""
# The newest row that is not among the last so many.
_SKIPPED = "SELECT id FROM recommender_feedback WHERE id > %s ORDER BY id DESC OFFSET %s LIMIT 1"
_LAST_KEY = 2**63 - 1


@dataclass(frozen=True)
class _Count:
    at: float
    revision: int
    # 0 for a table so small that any request may count it.
    stands_until: float
    # Of the rows up to `last_key`. An item may have several.
    last_key: int
    sums: Records
    # Once the transactions before this one have ended, no row can still arrive below that key.
    settling: tuple[int, int] = 0, 0


class Tally:
    def __init__(self, days: int | None) -> None:
        """With `days`, only those count, and the oldest a twentieth as much as the newest."""
        self._days = days
        self._count: _Count | None = None
        self._totals: tuple[Records, Vocabulary, Floats] | None = None
        self._was_asked = False
        self._nothing_to_add: tuple[int, int] | None = None
        self._counting = threading.Lock()

    def totals(self, items: Vocabulary) -> Floats:
        ((revision,),), count = queries.fetch(revisions.SUM, PEOPLE), self._count
        self._was_asked = True
        is_left_to_upkeep = shared_folder and count and count.stands_until
        if not count or (not is_left_to_upkeep and self._is_due(count, revision)):
            count = batching.aside(lambda: self._recount(revision))
        if not (kept := self._totals) or kept[0] is not count.sums or kept[1] is not items:
            self._totals = kept = count.sums, items, _by_position(count.sums, items)
        if count.revision == revision:
            return kept[2]
        skipped = is_left_to_upkeep and queries.fetch(_SKIPPED, count.last_key, MOST_LOOSE_ROWS)
        after = skipped[0][0] if skipped else count.last_key
        return kept[2] + _by_position(self._sums(after, _LAST_KEY, count.at)[0], items)

    def keep_up(self) -> None:
        """Leaves few rows for a request to add. One that nobody asks for is not counted again."""
        ((revision,),), count = queries.fetch(revisions.SUM, PEOPLE), self._count
        if not count or (self._was_asked and self._is_due(count, revision)):
            self._was_asked = False
            self._recount(revision)
        elif (self._was_asked or self._days is None) and count.revision != revision:
            loose = LOOSE_ROWS if self._was_asked else MOST_LOOSE_ROWS
            # Finding the last row is slow while a load has many that are not yet committed.
            if self._nothing_to_add == (revision, loose):
                return
            ((newest, oldest, following),) = queries.fetch(_HORIZON)
            awaited, key = count.settling
            if newest <= count.last_key + loose:
                self._nothing_to_add = revision, loose
            elif oldest >= awaited:
                self._count = replace(self._added_up_to(key, count), settling=(following, newest))

    def _is_due(self, count: _Count, revision: int) -> bool:
        now = time.time()
        has_moved = self._days is not None and now > count.at + MOVE_SECONDS
        return now >= count.stands_until and (has_moved or count.revision != revision)

    def _recount(self, revision: int) -> _Count:
        def count_all() -> _Count:
            now, last_key = time.time(), queries.fetch(_HORIZON)[0][0]
            sums, rows = self._sums(0, last_key, now)
            return _Count(now, revision, _standing(rows, now), last_key, sums)

        with self._counting:
            # Another thread may have counted while this one waited.
            if not (count := self._count) or self._is_due(count, revision):
                count = self._shared(count_all, lambda made: not self._is_due(made, revision))
                self._count = count
        return count

    def _added_up_to(self, key: int, count: _Count) -> _Count:
        def add() -> _Count:
            sums, rows = self._sums(count.last_key, key, count.at)
            until = count.stands_until or _standing(rows, time.time())
            return replace(
                count, last_key=key, sums=np.append(count.sums, sums), stands_until=until
            )

        if key <= count.last_key + MOST_LOOSE_ROWS:
            return add() if key > count.last_key else count
        nearly = key - MOST_LOOSE_ROWS
        return self._shared(add, lambda made: made.at >= count.at and made.last_key >= nearly)

    def _shared(self, make: Callable[[], _Count], will_do: Callable[[_Count], bool]) -> _Count:
        """One of a machine's web processes reads the rows, and the others take its result."""
        if not shared_folder or self._days:
            return make()
        file = shared_folder / "popular.count"
        with file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            count: _Count | None = pickle.loads(file.read_bytes()) if file.exists() else None
            if not count or not will_do(count):
                count = make()
                # The disk may be full, and lists have to go on.
                with suppress(OSError):
                    (draft := file.with_suffix(".draft")).write_bytes(pickle.dumps(count))
                    draft.rename(file)
        return count

    def _sums(self, after: int, last: int, now: float) -> tuple[Records, int]:
        """Each item's `total` over the rows between those keys, and the number of rows."""
        config, window = settings.PPSR_FEEDBACK, (self._days or np.inf) * DAY_SECONDS
        weights = (*TYPES, "high_rating", "low_rating", "high_from", "low_up_to")
        parameters = {name: float(getattr(config, name, 0)) for name in weights}
        # A clock that runs ahead is forgiven, but not a date that would trend for years.
        end = now + DAY_SECONDS if self._days else np.inf
        parameters |= {"start": now - window, "end": end, "now": now, "fading": 3 / window}
        span = {"after": after, "last": last}
        ((packed, rows),) = queries.run(_SUMS, parameters | span, prepare=False)
        return np.frombuffer(packed or b"", [("pk", ">i8"), ("total", ">f8")]), rows or 0


def _standing(rows: int, now: float) -> float:
    seconds = rows // ROWS_PER_SECOND
    return seconds and now + seconds


def _by_position(sums: Records, items: Vocabulary) -> Floats:
    # Items that are gone, or not known yet, fall into a first place that is dropped.
    totals = np.bincount(items.positions(sums["pk"]) + 1, sums["total"], len(items) + 1)
    return totals[1:].astype(float, copy=False)


_tallies: dict[int | None, Tally] = {}
# Where the web processes share their largest count. It is set while the upkeep's thread runs.
shared_folder: Path | None = None


def over(days: int | None) -> Tally:
    """The last used ones are kept."""
    _tallies[days] = tally = _tallies.pop(days, None) or Tally(days)
    for stale in list(_tallies)[:-KEPT_TALLIES]:
        _tallies.pop(stale, None)
    return tally


def keep_up() -> None:
    """For the upkeep's thread. The popular items are counted before anyone asks."""
    over(None)
    for tally in list(_tallies.values()):
        tally.keep_up()
