"""How a fault in a file is put to the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.management.base import CommandError

from ppsr_party.records.faults import Faults, shown

SHOWN_FAULTS = 20


class BadFile(CommandError):
    """Reading cannot go on past this."""

    def __init__(self, path: Path, line: int | None, message: str) -> None:
        super().__init__(f"{path}, line {line}: {message}" if line else f"{path}: {message}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(faults: Faults) -> str:
    # The order of reading puts a cause before what follows from it.
    sources = list(dict.fromkeys(fault.source for fault in faults.listed))
    first = sorted(faults.listed, key=lambda fault: (sources.index(fault.source), fault.row))
    lines = [f"{counted(faults.count, 'bad row')}:"]
    for fault in first[:SHOWN_FAULTS]:
        subject = fault.field if fault.field.isprintable() else shown(fault.field)
        lines.append(f"  {fault.source}, line {fault.row}: {subject or 'the row'} {fault.message}")
    if faults.count > SHOWN_FAULTS:
        lines.append(f"  and {faults.count - SHOWN_FAULTS:,} more")
    if any("must be one of" in fault.message for fault in first):
        lines.append("To read one value as another, add --rename COLUMN:FROM=TO.")
    return "\n".join(lines)


@contextmanager
def naming_os_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"{error.filename or path}: {error.strerror or error}.") from None


@contextmanager
def naming_damage(path: Path, what: str) -> Iterator[None]:
    """A library that meets a damaged file raises whatever its parser happens to run into."""
    try:
        yield
    except CommandError:
        raise
    except Exception as error:
        message = f"it is damaged, or is not {what} ({type(error).__name__})."
        raise BadFile(path, None, message) from None
