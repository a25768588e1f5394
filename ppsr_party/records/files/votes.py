"""Lets a column's plain cells settle how its ambiguous ones are meant."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

# Passes over the file again, giving the column's name and the text of each cell of one kind.
Survey = Callable[[], Iterable[tuple[str, str]]]


class Votes:
    """Counted on first need, so that a file without an ambiguous cell is read once."""

    def __init__(self, survey: Survey, conventions: Callable[[str], Collection[str]]) -> None:
        """`conventions` gives those under which a text can be read."""
        self.survey = survey
        self.conventions = conventions

    @cached_property
    def by_column(self) -> dict[str, set[str]]:
        """For each column with a readable cell, the conventions that some cell needs."""
        votes: dict[str, set[str]] = defaultdict(set)
        for name, text in self.survey():
            if possible := self.conventions(text):
                votes[name].update(possible if len(possible) == 1 else ())
        return dict(votes)

    @cached_property
    def overall(self) -> set[str]:
        return set().union(*self.by_column.values())

    def of(self, name: str) -> str | None:
        votes = self.by_column.get(name, ())
        return next(iter(votes)) if len(votes) == 1 else None
