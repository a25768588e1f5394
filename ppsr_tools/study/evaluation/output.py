"""Where a quality report goes: the terminal, the admin, JSON, and a page that loads nothing."""

import io
import json
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from pathlib import Path

import numpy as np
from django.db import OperationalError
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from ppsr_tools.study.evaluation.report import Cell, Plot, Report, Section, Table, as_text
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
                drawn = RichTable(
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


# The Okabe-Ito palette, which colour-blind readers can tell apart. The last line is the product's.
COLOURS = ("#999999", "#0072b2", "#e69f00", "#d55e00", "#56b4e9", "#009e73", "#cc79a7")
MARKERS = "xsv^<>D"

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937; background: white;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d1d5db }
p { max-width: 48rem; color: #4b5563 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1.5rem }
dt { color: #4b5563 } dd { margin: 0 }
.table { overflow-x: auto; margin: 1.25rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
caption, summary { font-weight: 600; text-align: left; padding-bottom: .3rem }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #e5e7eb }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
small { color: #6b7280 }
img { width: 32.5rem; max-width: 100% }
"""


def as_html(report: Report) -> str:
    title = escape(f"Quality report: {report.title}")
    facts = "".join(
        f"<dt>{escape(name)}</dt><dd>{escape(as_text(value))}</dd>"
        for name, value in report.facts.items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1><dl>{facts}</dl>"
        f"{''.join(map(_section, report.sections))}</html>\n"
    )


def _section(section: Section) -> str:
    parts = [*map(_table, section.tables), *map(_image, section.plots)]
    return f"<h2>{escape(section.title)}</h2><p>{escape(section.text)}</p>{''.join(parts)}"


def _table(table: Table) -> str:
    rows = _row("th", table.columns) + "".join(_row("td", row) for row in table.rows)
    title = escape(table.title)
    if table.is_detail:
        return f'<details class="table"><summary>{title}</summary><table>{rows}</table></details>'
    return f'<div class="table"><table><caption>{title}</caption>{rows}</table></div>'


def _row(tag: str, cells: Iterable[Cell]) -> str:
    parts = (escape(as_text(cell)).partition("±") for cell in cells)
    texts = (f"{main}<small>±{margin}</small>" if sign else main for main, sign, margin in parts)
    return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"


def _image(plot: Plot) -> str:
    source = f"data:image/png;base64,{b64encode(draw(plot)).decode()}"
    return f'<img alt="{escape(plot.title)}" src="{source}">'


def draw(plot: Plot) -> bytes:
    """A PNG, with the confidence interval of the last line shaded."""
    figure = Figure(figsize=(6, 3.6), dpi=140, layout="constrained")
    axes, places = figure.subplots(), np.arange(len(plot.xs))
    *others, (name, last) = plot.lines.items()
    for number, (other, line) in enumerate(others):
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
        heights = [each.mean for each in line]
        axes.plot(places, heights, label=other, color=colour, marker=marker, lw=1.2, ms=4)
    means, margins = np.array([(each.mean, each.margin or 0) for each in last]).T
    axes.plot(places, means, label=name, color="black", marker="o", lw=2, ms=4)
    axes.fill_between(places, means - margins, means + margins, color="black", alpha=0.1, lw=0)
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label, ylim=(0, None))
    axes.set_xticks(places, map(str, plot.xs))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
