"""What was wrong with a batch or a file."""

from dataclasses import dataclass, field

LISTED = 100


@dataclass(frozen=True)
class Fault:
    source: str
    # A line of a file, or an index into a batch.
    row: int
    field: str
    message: str


@dataclass
class Faults:
    """Counts every bad row, and keeps the first few."""

    count: int = 0
    listed: list[Fault] = field(default_factory=list)

    def add(self, source: str, row: int, field: str, message: str) -> None:
        self.count += 1
        if len(self.listed) < LISTED:
            printable = field[:100].encode(errors="backslashreplace").decode()
            self.listed.append(Fault(source, row, printable, message))


class BadRecords(Exception):
    """Nothing was stored."""

    def __init__(self, faults: Faults) -> None:
        super().__init__(
            f"{faults.count:,} bad row{'s' * (faults.count != 1)}. Nothing was stored."
        )
        self.found = faults
        self.count = faults.count
        self.faults = sorted(faults.listed, key=lambda fault: (fault.source, fault.row))
