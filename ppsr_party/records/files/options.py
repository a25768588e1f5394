"""What a user can say about their files, where the files cannot say it themselves."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Rename:
    old: str
    # Empty drops the column.
    new: str
    # Empty means every table.
    table: str = ""


@dataclass(frozen=True)
class Options:
    renames: Sequence[Rename] = ()
    # "point" or "comma"
    decimal: str | None = None
    # "dmy" or "mdy"
    dates: str | None = None
    encoding: str | None = None
