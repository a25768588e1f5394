"""Which of a web process's threads answer a view. The view says so in its attribute `lane`."""

from enum import Enum, auto
from functools import lru_cache

from django.urls import Resolver404, resolve


class Lane(Enum):
    # It waits for no lock, and nothing else may hold it up.
    QUICK = auto()
    # Its small POSTs share a transaction with those that arrive at the same time.
    BATCHED = auto()
    # It needs no database.
    SPARE = auto()
    OTHER = auto()


@lru_cache(maxsize=256)
def lane_of(path: str) -> Lane:
    try:
        view = resolve(path).func
    except Resolver404:
        return Lane.OTHER
    of_class = getattr(getattr(view, "view_class", view), "lane", Lane.OTHER)
    return Lane(getattr(view, "view_initkwargs", {}).get("lane", of_class))
