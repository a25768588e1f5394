"""The dashboard's answer to whether the lists are working."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum

from ppsr.credit import CREDIT_DAYS
from ppsr_party.console import charts, dashboard, display
from ppsr_party.console.charts import Period
from ppsr_party.console.display import Card
from recommender.scenarios.models import Scenario
from recommender.trends.models import DailyFigure, DailyReach

SOURCE, SCENARIO = "source", "scenario"
MEASURES = ("lists", "shown", "clicks", "purchases", "revenue")
CREDIT = (
    "Feedback is credited to a list if it cites its answer_id, or follows such feedback on the "
    f"same product within {CREDIT_DAYS} days. It is a click unless it is against the item. Revenue "
    "is less refunds. All count on the day of their list."
)

dashboard.splits += [SOURCE, SCENARIO]


class Figures(NamedTuple):
    day: date
    # A source, or a scenario.
    name: str
    lists: int
    shown: int
    clicks: int
    purchases: int
    revenue: float


def _sums(rows: QuerySet[DailyFigure], *columns: str) -> list[Any]:
    return list(rows.values_list("day", *columns).annotate(*map(Sum, MEASURES)))


def by_source(period: Period) -> list[Figures]:
    rows = DailyFigure.objects.filter(day__gte=period.days[0]).exclude(source="")
    return [Figures(*row) for row in _sums(rows, "source")]


def by_scenario(period: Period) -> list[Figures]:
    """Lists without a scenario go by their route."""
    names = dict(Scenario.objects.values_list("pk", "name"))
    rows = _sums(DailyFigure.objects.filter(day__gte=period.days[0]), "scenario", "route")
    return [
        Figures(day, names.get(pk, "(deleted)") if pk else f"/{route}", *sums)
        for day, pk, route, *sums in rows
    ]


@dashboard.trend("recommender.view_feedback", position=10)
def lists(period: Period) -> list[Card]:
    figures = {SOURCE: by_source(period), SCENARIO: by_scenario(period)}
    chosen = figures[period.split]
    before = DailyFigure.objects.filter(
        day__gte=period.days[0] - (period.days[-1] - period.days[0]) - date.resolution,
        day__lt=period.days[0],
    ).aggregate(**{f"all_{name}": Sum(name, default=0) for name in MEASURES})

    def chart(title: str, measure: str, rows: list[Figures]) -> Card:
        values = [(row.day, row.name, getattr(row, measure)) for row in rows]
        earlier = before[f"all_{measure}"]
        note = f"{charts.amount(earlier)} in the {period.length} days before" if earlier else ""
        return Card(title, charts.totals(period, values, note, _order(rows)))

    clicks, shown = Counter[date](), Counter[date]()
    for row in chosen:
        clicks[row.day] += row.clicks
        shown[row.day] += row.shown
    rate = charts.shares(
        period, [(day, clicks[day], shown[day]) for day in shown], "of shown items"
    )
    reach = DailyReach.objects.filter(day__gte=period.days[0])
    days = list(
        reach.values_list("day", "with_social_list", "newcomers", "items_shown", "catalogue")
    )
    newcomers = f"of {sum(day[2] for day in days):,} newcomers"
    return [
        chart("Lists served", "lists", figures[SCENARIO]),
        chart("Clicks", "clicks", chosen),
        chart("Purchases", "purchases", chosen),
        chart("Revenue", "revenue", chosen),
        Card("Click-through", rate),
        Card("Got a social list", charts.shares(period, [day[:3] for day in days], newcomers)),
        Card(
            "Catalogue coverage",
            charts.shares(period, [(day[0], *day[3:]) for day in days], "of the items, on a day"),
        ),
        _table(period.split, chosen),
    ]


def _order(rows: Iterable[Figures]) -> list[str]:
    """The most shown first, so that a name has one colour in every chart."""
    shown = Counter[str]()
    for row in rows:
        shown[row.name] += row.shown
    return [name for name, _ in shown.most_common()]


def _table(split: str, rows: list[Figures]) -> Card:
    sums: dict[str, list[Any]] = defaultdict(lambda: [0] * len(MEASURES))
    for _, name, *values in rows:
        sums[name] = [total + value for total, value in zip(sums[name], values, strict=True)]
    rates = {name: clicks / (shown or 1) for name, (_, shown, clicks, _, _) in sums.items()}
    cells = []
    for name in _order(rows):
        served, shown, clicks, purchases, revenue = sums[name]
        rate = display.bar(rates[name], charts.percent(rates[name]), of=max(rates.values()))
        counts = [served, shown] if split == SCENARIO else [shown]
        cells.append(
            [display.badge(name), *counts, clicks, rate, purchases, charts.amount(revenue)]
        )
    counted = ["Lists", "Items shown"] if split == SCENARIO else ["Items shown"]
    headers = [split.capitalize(), *counted, "Clicks", "Click-through", "Purchases", "Revenue"]
    table = display.table(headers, cells, empty="No list was served in this period.")
    return Card(f"By {split}", table, footnote=CREDIT, wide=True)
