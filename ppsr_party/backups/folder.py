"""The folder in which workers keep a carry-over file, so that erasures outlive the database.

A worker compares the folder with the database every few seconds. So no request waits for a disk,
a burst of erasures costs one file, and a crash only puts the writing off.

Each file has a new name, which the database records once it has read the file's contents from
itself. A database that has a name therefore knows all that the file knows, and only such a file is
ever deleted. A new database, or one that was turned back, leaves the fuller files alone.
"""

import fnmatch
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db import connection
from django.utils import timezone

from ppsr_party.backups import carrying, database
from ppsr_party.backups.backing_up import back_up
from ppsr_party.backups.models import CarryOverFile, CarryOverState
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.writing import move_into

CHECK_SECONDS = 5
# Spent budgets change all the time, so they are saved only this often, and with each erasure.
OLDEST = timedelta(hours=1)
# Each file holds everything. After one, workers rest this many times as long as it took, which
# bounds the share of their time that a large party's steady erasures can take.
REST = 4
_LOCK = "hashtextextended('carry-over folder', 0)"


def files_in(folder: Path) -> list[Path]:
    """This party's files, newest first. Several parties may share a folder."""
    with naming_os_errors(folder):
        paths = list(folder.iterdir()) if folder.is_dir() else []
    return sorted((path for path in paths if path.match(_name("*"))), reverse=True)


def known_names() -> set[str]:
    """The files that hold nothing new to this database, which may have no tables yet."""
    if CarryOverFile._meta.db_table not in connection.introspection.table_names():
        return set()
    return set(CarryOverFile.objects.values_list("name", flat=True))


def mark_known(names: Collection[str]) -> None:
    """After a restore that has taken in those files. The next file then replaces them."""
    own = fnmatch.filter(names, _name("*"))
    CarryOverFile.objects.bulk_create(CarryOverFile(name=name) for name in own)


def keep_current() -> None:
    """Writes a new file if the folder has no current one, and tells the dashboard how that went."""
    folder: Path = settings.PPSR_CARRY_OVER_DIR
    with _only_writer() as is_only_writer:
        if not is_only_writer:
            return
        state, _ = CarryOverState.objects.get_or_create(pk=1)
        found: dict[str, object] = {"folder": str(folder), "error": ""}
        try:
            with naming_os_errors(folder):
                _write_if_stale(folder)
            found["unknown_files"] = len({path.name for path in files_in(folder)} - known_names())
        except (CommandError, ImproperlyConfigured) as error:
            found["error"] = str(error)
        CarryOverState.objects.filter(pk=state.pk).exclude(**found).update(**found)


def _write_if_stale(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    version = carrying.version()
    own = CarryOverFile.objects.filter(name__in=[path.name for path in files_in(folder)])
    current = own.order_by("created_at").last()
    if not current or _is_due_for_replacing(current, version):
        current = _write(folder, version)
    for replaced in own.exclude(pk=current.pk):
        (folder / replaced.name).unlink(missing_ok=True)
        replaced.delete()


def _is_due_for_replacing(file: CarryOverFile, version: str) -> bool:
    age = timezone.now() - file.created_at
    return age > OLDEST or (file.version != version and age >= REST * file.took)


def _write(folder: Path, version: str) -> CarryOverFile:
    started = timezone.now()
    name = _name(f"{started:%Y%m%dT%H%M%S}-{secrets.token_hex(8)}")
    # Its name is fixed, so that what a killed worker left in it goes too.
    drafts = folder / f".{settings.PPSR_PARTY}.drafts"
    drafts.mkdir(mode=0o700, exist_ok=True)
    try:
        back_up(drafts / name, is_carry_over=True)
        # Before the file appears, or a crash in between would leave one that nobody knows.
        took = timezone.now() - started
        file = CarryOverFile.objects.create(name=name, version=version, took=took)
        move_into(folder, drafts / name)
    finally:
        shutil.rmtree(drafts)
    return file


def _name(middle: str) -> str:
    return f"{settings.PPSR_PARTY}.{middle}.carry"


@contextmanager
def _only_writer() -> Iterator[bool]:
    """False while another worker is at it, so a slow disk holds up only one of them."""
    ((has_lock,),) = database.run(f"SELECT pg_try_advisory_lock({_LOCK})")
    try:
        yield has_lock
    finally:
        if has_lock:
            database.run(f"SELECT pg_advisory_unlock({_LOCK})")
