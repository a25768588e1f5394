"""An audit's report as tables for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ppsr_tools.study.audit.report import Finding, Section, Verdict, with_verdict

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
