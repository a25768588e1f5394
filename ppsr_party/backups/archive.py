"""A backup file: a manifest, and then each table's rows in the text format of PostgreSQL's COPY.

The file starts with `MAGIC` and a name for its key. The rest is one message in Cobblestone-256, the
chunked encryption of C2SP, which fails on a changed, moved or missing byte. Inside is a gzip stream
of frames, each with its length in front. An empty frame ends the manifest, and each table.

Release 0.1.0 wrote a plain ZIP archive, which is still read. See `first_release`.
"""

import gzip
import hmac
import io
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError

from ppsr_party.api import sealing
from ppsr_party.backups import first_release
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.files.writing import move_into, staging_in

FORMAT = 2
MAGIC = b"PPSR backup\n"
OLD_SECRET = "PPSR_OLD_KEY_SECRET"
CHECK_LABEL = "backup"
_KEY_NAME_BYTES = 16
_LENGTH_BYTES = 4
_PIECE_BYTES = 2**20
# What the libraries raise for a damaged header or stream. A wrong offset gives an OSError.
_DAMAGE = (
    *(InvalidTag, zipfile.BadZipFile, zlib.error, msgspec.DecodeError),
    *(EOFError, KeyError, ValueError, RuntimeError, OSError),
)

Pieces = Iterator[bytes]


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    party: str
    made_at: datetime
    migrations: list[tuple[str, str]]
    # Each table's columns. Tables and columns are in the file in this order.
    tables: dict[str, list[str]]
    sequences: dict[str, int]
    # Sealed, to show which secret the keys in the tables need.
    secret_check: bytes
    # True if the file holds only what is carried over a restore.
    is_carry_over: bool = False


@dataclass(frozen=True)
class Archive:
    """A file that has been read to its end, and found whole."""

    path: Path
    manifest: Manifest
    # The PPSR_KEY_SECRET that it was made under.
    secret: str

    @property
    def is_authenticated(self) -> bool:
        return self.manifest.format > 1

    def tables(self) -> Iterator[tuple[str, Pieces]]:
        """Each table's name and rows. The file is checked again as it is read."""
        with _reading(self.path, [self.secret]) as (manifest, sections):
            if manifest != self.manifest:
                raise CommandError(f"{self.path} has changed while it was being read.")
            for table, pieces in zip(manifest.tables, sections, strict=True):
                yield table, _explained(pieces, self.path)
                # The caller may have skipped this table.
                for _ in pieces:
                    pass


def known_secrets() -> list[str]:
    return [secret for secret in (settings.PPSR_KEY_SECRET, os.environ.get(OLD_SECRET)) if secret]


def verified(path: Path) -> Archive:
    """Reads the whole file, so that a damaged one is refused before anything changes."""
    with _reading(path, known_secrets()) as (manifest, _):
        archive = Archive(path, manifest, _secret_of(manifest, path))
    for _ in archive.tables():
        pass
    return archive


@contextmanager
def creating(path: Path) -> Iterator["Writer"]:
    """The file appears only after it has been read back whole. Only its owner can read it."""
    _require_new(path)
    with staging_in(path.parent) as staging:
        draft = staging / path.name
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            secret = settings.PPSR_KEY_SECRET
            file.write(MAGIC + _key_name(secret))
            encrypting = _Encrypting(file, secret)
            with gzip.GzipFile("", "wb", 1, encrypting) as compressing:
                yield Writer(compressing)
            encrypting.finish()
            file.flush()
            os.fsync(file)
        verified(draft)
        _require_new(path)
        move_into(path.parent, draft)


class Writer:
    def __init__(self, stream: gzip.GzipFile) -> None:
        self._stream = stream

    def write_manifest(self, manifest: Manifest) -> None:
        self.write_section([msgspec.json.encode(manifest)])

    def write_section(self, rows: Iterable[bytes | bytearray | memoryview]) -> None:
        pending = bytearray()
        for row in rows:
            pending += row
            while len(pending) >= _PIECE_BYTES:
                self._write_frame(pending[:_PIECE_BYTES])
                del pending[:_PIECE_BYTES]
        if pending:
            self._write_frame(pending)
        self._write_frame(b"")

    def _write_frame(self, piece: bytes | bytearray) -> None:
        self._stream.write(len(piece).to_bytes(_LENGTH_BYTES) + piece)


def _require_new(path: Path) -> None:
    # Typing `backup` for `restore` must not cost the only good copy.
    if os.path.lexists(path):
        raise CommandError(f"{path} exists already. Choose another name.")


def _key(secret: str) -> bytes:
    return hmac.digest(secret.encode(), b"ppsr backup key", "sha256")


def _key_name(secret: str) -> bytes:
    """Tells a wrong secret from a damaged file, and says nothing about the key."""
    return hmac.digest(secret.encode(), b"ppsr backup key's name", "sha256")[:_KEY_NAME_BYTES]


class _Encrypting(io.RawIOBase):
    def __init__(self, file: IO[bytes], secret: str) -> None:
        self._file, self._encryptor = file, Cobblestone256Encryptor(_key(secret), MAGIC)

    def write(self, data: Any) -> int:
        self._file.write(self._encryptor.update(data))
        return len(data)

    def finish(self) -> None:
        self._file.write(self._encryptor.finalize())


class _Decrypting(io.RawIOBase):
    """It gives out only authenticated bytes, and its end only where the writer ended."""

    def __init__(self, file: IO[bytes], secret: str) -> None:
        self._file, self._decryptor = file, Cobblestone256Decryptor(_key(secret), MAGIC)
        self._ready, self._has_ended = io.BytesIO(), False

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)) and not self._has_ended:
            piece = self._file.read(_PIECE_BYTES)
            plain = self._decryptor.update(piece) if piece else self._decryptor.finalize()
            self._ready, self._has_ended = io.BytesIO(plain), not piece
        return count


@contextmanager
def _reading(path: Path, secrets: Sequence[str]) -> Iterator[tuple[Manifest, Iterator[Pieces]]]:
    """The manifest, and the rows of each table that it names."""
    with naming_os_errors(path):
        file = path.open("rb")
    with file, _naming_damage(path):
        if file.read(len(MAGIC)) == MAGIC:
            name = file.read(_KEY_NAME_BYTES)
            if (secret := next((each for each in secrets if _key_name(each) == name), "")) == "":
                raise _wrong_secret(path)
            stream = gzip.GzipFile("", "rb", fileobj=_Decrypting(file, secret))
            yield _manifest(b"".join(_frames(stream)), path), _sections(stream)
        else:
            zipped = zipfile.ZipFile(file)
            manifest = _manifest(zipped.read("manifest.json"), path)
            if manifest.format != 1:
                raise ValueError("Only the first format is a ZIP archive.")
            if manifest.is_carry_over or not first_release.is_its_schema(manifest.migrations):
                raise CommandError(f"{path} is a plain ZIP archive, and not one that 0.1.0 wrote.")
            members = (zipped.open(f"{table}.tsv") for table in manifest.tables)
            yield manifest, (iter(partial(each.read, _PIECE_BYTES), b"") for each in members)


def _sections(stream: gzip.GzipFile) -> Iterator[Pieces]:
    while stream.peek(1):
        yield _frames(stream)


def _frames(stream: gzip.GzipFile) -> Pieces:
    while length := int.from_bytes(stream.read(_LENGTH_BYTES)):
        yield stream.read(length)


def _manifest(text: bytes, path: Path) -> Manifest:
    if msgspec.json.decode(text, type=_Versioned).format > FORMAT:
        raise CommandError(f"{path} is from a newer PPSR. Upgrade, then restore it.")
    return msgspec.json.decode(text, type=Manifest)


def _secret_of(manifest: Manifest, path: Path) -> str:
    # Values that are sealed under other labels lie in the database, for any of its readers to copy.
    if not manifest.secret_check.startswith(f"{CHECK_LABEL}\0".encode()):
        raise _wrong_secret(path)
    for secret in known_secrets():
        try:
            sealing.reseal(manifest.secret_check, secret)
        except ImproperlyConfigured:
            continue
        return secret
    raise _wrong_secret(path)


def _wrong_secret(path: Path) -> CommandError:
    return CommandError(
        f"{path} was made under another secret, or its start is damaged. Set {OLD_SECRET} to the "
        "PPSR_KEY_SECRET that was in use when it was made."
    )


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise CommandError(f"{path} is cut short or damaged, or is not a backup.") from None


def _explained(pieces: Pieces, path: Path) -> Pieces:
    with _naming_damage(path):
        for piece in pieces:  # noqa: UP028, since `yield from` would close what is read on later
            yield piece
