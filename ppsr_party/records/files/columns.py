"""Which field a column's heading names."""

import re
from collections.abc import Sequence

from ppsr_party.records import kinds
from ppsr_party.records.files.cells import is_formula
from ppsr_party.records.files.options import Rename
from ppsr_party.records.kinds import Kind
from ppsr_party.records.tables import Table


def squeezed(heading: str) -> str:
    """The same for user_id, User ID, userId and USER-ID."""
    return re.sub(r"[\s_.'-]+", "", heading).casefold()


def kind_of(table: Table, name: str) -> Kind | None:
    holder = table.by_name.get(name) or table.extra_for(name)
    return holder.kind if holder else None


class Naming:
    def __init__(self, table: Table, renames: Sequence[Rename] = ()) -> None:
        self.table = table
        self.fields = {squeezed(name): name for name in table.by_name}
        # A rename for this table alone comes last, and wins.
        self.renames = {
            squeezed(rename.old): rename
            for scope in ("", table.name)
            for rename in renames
            if rename.table == scope
        }
        self.used: set[Rename] = set()

    def of_key(self, key: str) -> str | None:
        """None drops it. In JSON an attribute keeps its spelling, as it does in the API."""
        key = self._renamed(key)
        return self.fields.get(squeezed(key), key) if key else None

    def of_heading(self, heading: str) -> str | None:
        """None drops it. An apostrophe in front keeps an attribute's spelling."""
        heading = self._renamed(heading.strip())
        if heading[:1] == "'":
            return heading[1:] or None
        return self.fields.get(squeezed(heading), "_".join(heading.lower().split())) or None

    def heading(self, name: str) -> str:
        return name if self.of_heading(name) == name and not is_formula(name) else f"'{name}"

    def problem_with(self, name: str) -> str | None:
        if kind_of(self.table, name) is None:
            return f"is not among the columns of {self.table.name}: {', '.join(self.table.by_name)}"
        try:
            kinds.parse_name(name)
        except kinds.BadValue as error:
            return f"has a name that {error}"
        return None

    def _renamed(self, heading: str) -> str:
        if rename := self.renames.get(squeezed(heading)):
            self.used.add(rename)
            return rename.new
        return heading
