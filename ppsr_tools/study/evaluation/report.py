"""A report as plain data. The terminal, JSON and HTML forms are all drawn from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import t as student


class EvaluationError(ValueError):
    """The data cannot be evaluated. The message says why, for the operator."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    # Half the width of the 95% confidence interval. One sample gives none.
    margin: float | None

    @classmethod
    def of(cls, samples: np.ndarray) -> Self:
        if (size := len(samples)) < 2:
            return cls(float(samples.mean()), None)
        error = samples.std(ddof=1) / np.sqrt(size)
        return cls(float(samples.mean()), float(student.ppf(0.975, size - 1) * error))


Cell = str | int | float | Estimate


def as_text(cell: Cell) -> str:
    match cell:
        case Estimate(mean, None):
            return as_text(mean)
        case Estimate(mean, margin):
            return f"{mean:.3f} ±{margin:.3f}".replace("±0.", "±.")
        case float():
            return f"{cell:.3f}"
        case int():
            return f"{cell:,}"
    return str(cell)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    # A detail is folded away on the page, and left out of the terminal.
    is_detail: bool = False


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    # Drawn evenly spaced.
    xs: Sequence[int | str]
    lines: Mapping[str, Sequence[Estimate]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()


@dataclass(frozen=True)
class Report:
    title: str
    facts: Mapping[str, Cell]
    sections: Sequence[Section]

    def as_document(self) -> dict[str, Any]:
        """Fit for JSON, with each row of a table as a record."""
        document = asdict(self)
        for section in document["sections"]:
            del section["plots"]
            section["tables"] = {
                table["title"]: [
                    dict(zip(table["columns"], row, strict=True)) for row in table["rows"]
                ]
                for table in section["tables"]
            }
        return document
