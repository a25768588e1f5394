"""Where a quality report goes: the terminal, two files and the admin."""

import json
from pathlib import Path

from django.db import OperationalError
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ppsr_tools.study.evaluation.page import as_html
from ppsr_tools.study.evaluation.report import Report, as_text
from recommender.evaluations import Evaluation


def print_report(report: Report, console: Console) -> None:
    console.print(Text(f"Quality report: {report.title}", "bold"))
    for name, value in report.facts.items():
        console.print(Text(f"{name}: {as_text(value)}"))
    for section in report.sections:
        console.print(Text(f"\n{section.title}", "bold underline"), Text(section.text), sep="\n")
        for table in section.tables:
            if not table.is_detail:
                first, *rest = map(Text, table.columns)
                drawn = Table(
                    Column(first, no_wrap=True),
                    *(Column(name, justify="right") for name in rest),
                    box=box.SIMPLE_HEAD,
                    show_edge=False,
                    padding=0,
                )
                for row in table.rows:
                    drawn.add_row(*(Text(as_text(cell)) for cell in row))
                console.print(Text(f"\n{table.title}", "bold"), drawn)


def save_report(report: Report, folder: Path) -> bool:
    """Writes report.json and report.html. True if the admin has the report too."""
    page = as_html(report)
    document = json.dumps(report.as_document(), indent=1, allow_nan=False)
    (folder / "report.json").write_text(document, "utf-8")
    (folder / "report.html").write_text(page, "utf-8")
    try:
        Evaluation.keep(report.title, page)
    except OperationalError:
        return False
    return True
