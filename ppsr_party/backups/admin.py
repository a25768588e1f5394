"""The carry-over folder in the console."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Max
from django.urls import reverse
from django.utils import timezone

from ppsr_party.backups import folder
from ppsr_party.backups.models import CarryOverFile, CarryOverState
from ppsr_party.console import attention, display, pages
from ppsr_party.console.attention import Concern, Step
from ppsr_party.console.display import Card, Menu
from ppsr_party.records.files.errors import counted

PERMISSION = "workers.view_job"
# A file that is this late means a disk that hangs, or workers that never get round to it.
OVERDUE = folder.OLDEST + timedelta(minutes=15)


@pages.register
class CarryOverPage(pages.Page):
    slug = "carry-over"
    title = "Carry-over"
    intro = (
        "Workers save erasures, withdrawals, revocations and spent budgets to a file, so that "
        "they hold when a backup is restored on a new machine. Keep its folder, "
        "PPSR_CARRY_OVER_DIR, on another disk than the database."
    )
    permissions = [PERMISSION]
    menu = Menu(850, "Operations", "save")

    def cards(self) -> list[Card]:
        state = CarryOverState.objects.first() or CarryOverState()
        facts = {
            "Folder": display.code(state.folder),
            "Last written": _last_written(),
            "Error": state.error,
            "Files of another database": state.unknown_files,
        }
        return [Card("Carry-over file", display.facts(facts), wide=True)]


@attention.check(PERMISSION)
def carry_over() -> Iterator[Concern]:
    """The file cannot be written, or the folder knows more than the database."""
    state = CarryOverState.objects.first()
    if state is None:
        return
    step = Step("See the folder", reverse(f"admin:{CarryOverPage.slug}"))
    risk = "If the database is lost now, a restore brings back those who were erased since."
    last_written = _last_written()
    if state.error:
        yield Concern("The carry-over file cannot be written.", f"{state.error} {risk}", step)
    elif last_written and last_written < timezone.now() - OVERDUE:
        advice = f"Check the workers' log, and the disk of {state.folder}. {risk}"
        yield Concern("The carry-over file is out of date.", advice, step)
    if state.unknown_files:
        files = counted(state.unknown_files, "file")
        yield Concern(
            f"The carry-over folder has {files} of another database.",
            "This database may lack erasures that were saved there. To make them again, make a "
            "backup and restore it. If they are not to hold, take the older files out of "
            f"{state.folder}.",
            step,
        )


def _last_written() -> datetime | None:
    written = CarryOverFile.objects.exclude(version="")
    last: datetime | None = written.aggregate(last=Max("created_at"))["last"]
    return last
