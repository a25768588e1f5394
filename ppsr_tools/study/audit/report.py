"""What an audit found. Any part of the product can report as a list of sections."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


class AuditError(ValueError):
    """The data allows no audit at all."""


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    TOO_SMALL = "too small to judge"
    NO_BAR = "no bar"


@dataclass(frozen=True)
class Finding:
    """One figure, for the unprotected baseline and for the product. None is "not measured"."""

    name: str
    description: str
    baseline: float | None
    ours: float | None
    at_most: float | None = None
    at_least: float | None = None
    enough_data: bool = True

    @property
    def verdict(self) -> Verdict:
        if self.at_most is None and self.at_least is None:
            return Verdict.NO_BAR
        if self.ours is None or not self.enough_data:
            return Verdict.TOO_SMALL
        holds = (self.at_most is None or self.ours <= self.at_most) and (
            self.at_least is None or self.ours >= self.at_least
        )
        return Verdict.PASS if holds else Verdict.FAIL


@dataclass(frozen=True)
class Section:
    title: str
    baseline_name: str
    findings: list[Finding]
    notes: Sequence[str] = ()


def with_verdict(sections: Sequence[Section], verdict: Verdict) -> list[Finding]:
    return [f for section in sections for f in section.findings if f.verdict is verdict]


def as_document(sections: Sequence[Section]) -> dict[str, Any]:
    return {
        "passed": not with_verdict(sections, Verdict.FAIL),
        "sections": [
            asdict(section)
            | {"findings": [asdict(f) | {"verdict": f.verdict} for f in section.findings]}
            for section in sections
        ],
    }


_STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.TOO_SMALL: "yellow"}


def print_report(sections: Sequence[Section], console: Console) -> None:
    for section in sections:
        console.print(Text(section.title, style="bold"))
        for note in section.notes:
            console.print(Text(note))
        console.print(_table(section))
    counts = {verdict: len(with_verdict(sections, verdict)) for verdict in _STYLES}
    console.print(Text(", ".join(f"{verdict}: {count}" for verdict, count in counts.items())))


def _table(section: Section) -> Table:
    table = Table("", box=box.SIMPLE_HEAD)
    for heading in (section.baseline_name, "PPSR", "Bar"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Verdict")
    for finding in section.findings:
        verdict = finding.verdict
        table.add_row(
            Text(finding.description),
            _figure(finding.baseline),
            _figure(finding.ours),
            _bar(finding),
            Text(verdict, style=_STYLES[verdict]) if verdict in _STYLES else "",
        )
    return table


def _bar(finding: Finding) -> str:
    bars = {"≥": finding.at_least, "≤": finding.at_most}
    return " ".join(f"{sign} {_figure(bar)}" for sign, bar in bars.items() if bar is not None)


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3f}"
