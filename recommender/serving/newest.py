"""The items by when their products came out."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from ppsr.arrays import Floats, Integers, Positions
from ppsr.ranking.pipeline import Listing
from ppsr.ranking.times import DAY
from ppsr_party import batching
from recommender.serving import conditions
from recommender.serving.columns import Column
from recommender.serving.live_model import LiveModel

NEWEST = "newest"
# The age at which an item's score has halved, so that a boost of 2 makes up for it.
HALVING_DAYS = 30
# The database's clock may be so many seconds ahead of this machine's.
CLOCK_ERROR = 60
# Popularity settles ties, so the order is made anew this often.
KEPT_SECONDS = 60
_YEAR_1 = datetime(1, 1, 1, tzinfo=UTC).timestamp()

_PUBLISHED = conditions.as_time("published")
_ARRIVED = Column(
    float,
    f"COALESCE(NULLIF({_PUBLISHED.sql}, 'NaN'), date_part('epoch', created_at))",
    _PUBLISHED.parameters,
)


class _Sorted(NamedTuple):
    # What it was made from.
    arrived: Floats
    groups: Integers | None
    until: float
    # For each item, when the first variant of its product arrived.
    times: Floats
    # The latest first, and the negatives of their times, which therefore rise.
    order: Positions
    negatives: Floats


def listing(live: LiveModel) -> Listing:
    """Of items. A product that is published in the future has not arrived."""
    found, now = _sorted(live), time.time() + CLOCK_ERROR

    def scores_of(items: Positions) -> Floats:
        return np.asarray(1 / (1 + (now - found.times[items]).clip(min=0) / DAY / HALVING_DAYS))

    return Listing(NEWEST, found.order[found.negatives.searchsorted(-now) :], scores_of)


def reasons(live: LiveModel, items: Positions) -> list[str]:
    days = (
        datetime.fromtimestamp(each, UTC).date()
        for each in _sorted(live).times[items].clip(min=_YEAR_1)
    )
    return [f"In the catalogue since {day}" for day in days]


def _sorted(live: LiveModel) -> _Sorted:
    arrived, groups = live.column(_ARRIVED), live.groups()
    kept = live.derived.get(NEWEST)
    if (
        isinstance(kept, _Sorted)
        and time.monotonic() < kept.until
        and kept.arrived is arrived
        and kept.groups is groups
    ):
        return kept

    def sort() -> _Sorted:
        times = arrived
        if groups is not None:
            # A new size of an old shoe is no new arrival.
            firsts = np.full(groups.max() + 1, np.inf)
            np.minimum.at(firsts, groups, arrived)
            times = np.where(groups > 0, firsts[groups], arrived)
        # One file's items arrive together. The most popular lead, and then the last in the file.
        order = np.lexsort((live.votes.overall(live.items), times))[::-1]
        return _Sorted(
            arrived, groups, time.monotonic() + KEPT_SECONDS, times, order, -times[order]
        )

    found = live.derived[NEWEST] = batching.aside(sort, key=(NEWEST, id(arrived), id(groups)))
    return found
