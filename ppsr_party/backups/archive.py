"""A backup file: a ZIP archive of a manifest and, for each table, its rows in COPY's text."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec
from django.core.management.base import CommandError

from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.writing import staging_in

FORMAT = 1
MANIFEST = "manifest.json"
# What zipfile raises for a damaged header or stream. A wrong offset gives an OSError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    party: str
    made_at: datetime
    migrations: list[tuple[str, str]]
    # Each table's columns, in the order of its file.
    tables: dict[str, list[str]]
    sequences: dict[str, int]
    # Sealed, to show which secret the keys in the tables need.
    secret_check: bytes


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def write_manifest(self, manifest: Manifest) -> None:
        self._file.writestr(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))

    def write_rows(self, table: str) -> IO[bytes]:
        member = self._file.open(f"{table}.tsv", "w", force_zip64=True)
        return io.BufferedWriter(member, 2**20)

    def read_rows(self, table: str) -> IO[bytes]:
        return self._file.open(f"{table}.tsv")


@contextmanager
def creating(path: Path) -> Iterator[Archive]:
    """The file appears whole or not at all, and only its owner can read it."""
    # Typing `backup` for `restore` must not cost the only good copy.
    if os.path.lexists(path):
        raise CommandError(f"{path} exists already. Choose another name.")
    with staging_in(path.parent) as staging:
        draft = staging / path.name
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
                yield Archive(zipped)
            file.flush()
            os.fsync(file)
        draft.replace(path)


@contextmanager
def opening(path: Path) -> Iterator[tuple[Archive, Manifest]]:
    """Reads the whole file first, so that a damaged one is refused before anything changes."""
    with naming_os_errors(path):
        file = path.open("rb")
    with file:
        try:
            zipped = zipfile.ZipFile(file)
            manifest = _manifest(zipped.read(MANIFEST), path)
            for table in manifest.tables:
                with Archive(zipped).read_rows(table) as rows:
                    while rows.read(2**20):  # the checksum is compared at the end
                        pass
        except (*_DAMAGE, msgspec.DecodeError):
            raise CommandError(f"{path} is cut short or damaged, or is not a backup.") from None
        yield Archive(zipped), manifest


def _manifest(text: bytes, path: Path) -> Manifest:
    if msgspec.json.decode(text, type=_Versioned).format > FORMAT:
        raise CommandError(f"{path} is from a newer PPSR. Upgrade, then restore it.")
    return msgspec.json.decode(text, type=Manifest)
