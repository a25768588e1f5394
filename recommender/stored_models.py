"""A model's bytes in the database. They lie in parts, so that a model may have any size."""

import fcntl
import io
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import IO

from ppsr.ranking import sharing, storage
from ppsr.ranking.model import SOURCES, Model
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import queries
from recommender.models import ModelPart, ModelVersion

logger = logging.getLogger(__name__)

PART_BYTES = 4 * 2**20
_PARTS = ModelPart._meta.db_table


def write(version: ModelVersion, stored: bytes) -> None:
    for start in range(0, len(stored), PART_BYTES):
        part = memoryview(stored)[start : start + PART_BYTES]
        queries.run(
            f"INSERT INTO {_PARTS} (version_id, content) VALUES (%s, %b)", (version.pk, part)
        )


def copy(version: ModelVersion, file: IO[bytes]) -> None:
    for pk in version.parts.order_by("pk").values_list("pk", flat=True):
        ((content,),) = queries.run(f"SELECT content FROM {_PARTS} WHERE id = %s", [pk])
        file.write(content)


def read(version: ModelVersion) -> tuple[Model, Vocabulary]:
    """Raises UnknownFormat for a model of a later release."""
    copy(version, file := io.BytesIO())
    file.seek(0)
    return storage.from_file(file)


def shared(version: ModelVersion, folder: Path, revision: int) -> tuple[Model, Vocabulary]:
    """As `read`, from a file in the folder. The first process to need it replaces the last one."""
    unpacked = folder / f"{revision}.model"
    try:
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not unpacked.exists():
                _unpack(version, unpacked)
            return sharing.mapped(unpacked)
    except (OSError, subprocess.CalledProcessError) as error:
        # The disk may be full, and lists have to go on.
        logger.warning("This process keeps a copy of the model to itself: %s", error)
        return read(version)


def unshare(folder: Path) -> None:
    for old in folder.glob("*.model"):
        old.unlink(missing_ok=True)


def _unpack(version: ModelVersion, unpacked: Path) -> None:
    unshare(unpacked.parent)
    stored, draft = unpacked.with_name("stored"), unpacked.with_name("draft")
    try:
        with stored.open("wb") as file:
            copy(version, file)
        # In a process of its own, it neither holds up this one's requests nor swells its memory.
        argv = [sys.executable, "-P", "-m", sharing.__name__, str(stored), str(draft)]
        argv += [source.__module__ for source in SOURCES.values()]
        with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as child:
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, argv)
        draft.rename(unpacked)
    finally:
        stored.unlink(missing_ok=True)
        draft.unlink(missing_ok=True)
