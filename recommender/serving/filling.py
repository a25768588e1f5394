"""A page while it is filled: the items that it may still take, and those that it has taken."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ppsr.arrays import Integers, Mask, Positions
from recommender.serving.requests import Pick

# Each item's code, where 0 means none, and the most items with one code that a page may hold.
Cap = tuple[Integers, int]


class Allowed:
    """The items that a page may still take. Its cost does not grow with the catalogue."""

    def __init__(self, passing: Mask, groups: Integers | None) -> None:
        self._passing, self._groups = passing, groups
        # The system hands out such zeros without writing them.
        self._is_barred, self._is_excused = np.zeros((2, len(passing)), bool)
        self._is_group_barred = np.zeros(len(passing) + 1, bool)

    def passes(self, items: Positions) -> Mask:
        passing = self._passing.take(items) & ~self._is_barred.take(items)
        if self._groups is not None:
            is_barred = self._is_group_barred.take(self._groups.take(items))
            passing &= ~is_barred | self._is_excused.take(items)
        return np.asarray(passing)

    def bar(self, items: Positions, *, with_variants: bool = False) -> None:
        self._is_barred[items] = True
        if with_variants:
            self.bar_variants(items, but=items[:0])

    def bar_variants(self, items: Positions, *, but: Positions) -> None:
        if self._groups is not None:
            self._is_group_barred[self._groups[items]] = True
            self._is_group_barred[0], self._is_excused[but] = False, True


class PageInProgress:
    """It takes items in the order given, while they fit under the caps beside those `pinned`."""

    def __init__(
        self, n: int, groups: Integers | None, caps: Sequence[Cap], pinned: list[int]
    ) -> None:
        self.picks: list[Pick] = []
        self._has_overflowed = False
        # The groups, or the negatives of other items, that only a cap has kept off the page.
        self._capped: set[int] = set()
        self._room, self._groups, self._caps = n - len(pinned), groups, caps
        self._shown_groups = set() if groups is None else set(groups[pinned].tolist())
        self._counts = [Counter(codes[pinned].tolist()) for codes, _ in caps]

    @property
    def has_more(self) -> bool:
        """Whether another page would have any item."""
        return self._has_overflowed or bool(self._capped)

    @property
    def is_done(self) -> bool:
        return not self._room and self.has_more

    def take(self, items: Positions) -> Positions:
        """Counts those that it has room for, and returns their indices."""
        taken = []
        for index, item in enumerate(items.tolist()):
            group = 0 if self._groups is None else self._groups.item(item)
            if group and group in self._shown_groups:
                continue
            if not self._room:
                self._has_overflowed = True
                break
            if self._caps and not self._admit(item):
                self._capped.add(group or -1 - item)
                continue
            self._shown_groups.add(group)
            self._capped.discard(group)
            self._room -= 1
            taken.append(index)
        return np.array(taken, np.intp)

    def _admit(self, item: int) -> bool:
        """Counts it under each cap and returns True, unless one of them is full."""
        own = [codes.item(item) for codes, _ in self._caps]
        limits = zip(own, self._counts, self._caps, strict=True)
        if any(code and count[code] >= most for code, count, (_, most) in limits):
            return False
        for code, count in zip(own, self._counts, strict=True):
            count[code] += 1
        return True

    def add(self, pick: Pick) -> None:
        """One that was taken. A later ranking has another scale, so no score exceeds an earlier."""
        if self.picks:
            pick.score = min(pick.score, self.picks[-1].score)
        self.picks.append(pick)

    def is_worth_a_look(self, items: Positions) -> Mask:
        """Once it is known that another page follows, the items that a cap bars are not."""
        is_worth = np.ones(len(items), bool)
        if self.has_more:
            for (codes, most), count in zip(self._caps, self._counts, strict=True):
                full = [code for code, taken in count.items() if code and taken >= most]
                is_worth &= ~np.isin(codes[items], full)
        return is_worth
