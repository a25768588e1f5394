"""A file's bytes as lines of text."""

import math
import re
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from ppsr_party.records import limits
from ppsr_party.records.files.errors import BadFile

# In order of trust: text that is valid UTF-8 is hardly ever anything else.
ENCODINGS = ("utf_8", "utf_16", "cp1252")
_BLOCK_BYTES = 4096
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook (.xlsx, .ods) or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1\x15": "a Parquet file",
}
# What Cyrillic, Greek or Chinese turns into, and no Western language writes.
_OTHER_SCRIPT = re.compile("[\xa1-\xff]{5}")
_UNDECODED = re.compile("[\x00\udc80-\udcff]")
# In Windows-1252, also what a line of UTF-8 turns into.
_UNDECODED_WESTERN = re.compile(f"{_UNDECODED.pattern}|Ã[¡-¿]|â€")


def encoding_of(file: BinaryIO, path: Path) -> str:
    sample = file.read(_BLOCK_BYTES)
    for signature, what in _NOT_TEXT.items():
        if sample.startswith(signature):
            raise BadFile(path, None, f"this is {what}, not text. Save it as CSV.")
    # Only the first block that is more than ASCII tells anything. It must end on a whole character.
    while sample.isascii() and (block := file.read(_BLOCK_BYTES)):
        sample = block
    while not sample[-2:].isascii() and len(sample) < 2**20 and (more := file.read(2)):
        sample += more
    file.seek(0)
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    encoding = min(fitting, key=ENCODINGS.index, default="utf_8")
    if encoding == "cp1252" and _OTHER_SCRIPT.search(sample.decode(encoding)):
        message = "this is neither UTF-8 nor Western text. Save it as UTF-8, or give --encoding."
        raise BadFile(path, None, message)
    return encoding


def read_lines(file: BinaryIO, path: Path, encoding: str) -> Iterator[str]:
    """Closes the file. Every line end comes out as a line feed."""
    number = 0
    undecoded = _UNDECODED_WESTERN if encoding == "cp1252" else _UNDECODED
    with TextIOWrapper(file, encoding, errors="surrogateescape") as text:
        lines = iter(partial(text.readline, limits.LINE_CHARACTERS + 1), "")
        try:
            for number, line in enumerate(lines, start=1):
                if len(line) > limits.LINE_CHARACTERS and line[-1] != "\n":
                    message = f"a line may have at most {limits.LINE_CHARACTERS:,} characters."
                    raise BadFile(path, number, message)
                if ("\x00" in line or not line.isascii()) and (odd := undecoded.search(line)):
                    what = "a NUL" if odd[0] == "\x00" else "a mix of encodings"
                    message = f"there is {what}. Save the file as UTF-8, or give --encoding."
                    raise BadFile(path, number, message)
                yield line if number > 1 else line.lstrip("\ufeff")
        except UnicodeError as error:
            raise BadFile(path, number + 1, f"from about here it is damaged ({error}).") from None
