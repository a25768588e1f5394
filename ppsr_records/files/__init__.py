"""Records in files."""

import csv
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any


def read_ids(path: Path, *, header: str) -> list[str]:
    lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    return lines[1:] if lines[:1] == [header] else lines


def write_csv(path: Path | None, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") if path else nullcontext(sys.stdout) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)
