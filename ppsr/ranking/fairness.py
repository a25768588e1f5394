"""Bounds on how much one person can teach a model that everyone is served by.

Their own lists still go by their whole history. `ppsr.popularity` has the bound on popularity.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ppsr.arrays import Integers, Mask, Records
from ppsr.ranking.times import DAY

# Doing one thing again and again counts only this many times.
FEW = 3
# A history beyond these bounds is more likely a program's than a person's.
MOST_OF_ONE_ITEM, MOST_ACTIONS = 100, 10_000
LONGEST_COMMENT = 1000


def last_few(most: int, *keys: Integers) -> Mask:
    """Among the rows that agree in all of the keys, marks the last `most`."""
    order = np.lexsort(keys)
    kept = np.ones(len(order), bool)
    differs = [key[order[most:]] != key[order[:-most]] for key in keys]
    kept[order[:-most]] = np.any(differs, axis=0)
    return kept


def of_usual_length(actions: Records) -> Records:
    """Without the older part of any history so long that it would sway what is usual."""
    actions = few_of_each_item(actions, MOST_OF_ONE_ITEM)
    return actions[last_few(MOST_ACTIONS, actions["user"])]


def few_of_each_item(actions: Records, most: int = FEW) -> Records:
    """Each user's latest uses of each item, and as many other actions, so no view ousts a sale."""
    is_use = (actions["uses"] > 0).astype(np.int8)
    return actions[last_few(most, is_use, actions["item"], actions["user"])]


def few_a_day(actions: Records) -> Mask:
    """Marks each user's latest actions of each day."""
    return last_few(FEW, (actions["time"] // DAY).astype(np.int64), actions["user"])


def comments_by_item(comments: Iterable[tuple[int, int, str]]) -> dict[int, str]:
    """From (user, item, text), oldest first: the start of each user's last comment on each item."""
    said: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for user, item, text in comments:
        said[item][user] = text[:LONGEST_COMMENT]
    return {item: "\n".join(texts.values()) for item, texts in said.items()}
