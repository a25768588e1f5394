"""Experiments, and what their results say."""

from typing import Any, cast

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.html import format_html

from ppsr.experiments import Estimate, Mean
from ppsr_party.console import display
from ppsr_party.console.display import Card, Menu, column
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.console.pages import Operation
from recommender.scenarios import results, services
from recommender.scenarios.models import Experiment, Scenario
from recommender.scenarios.rules import BadRules, Plan, Rules, parse

READY_MADE = {
    "without-social": ("Without the social source", {"without_sources": ["social"]}),
    "bestsellers": ("Bestsellers alone", {"source": "popular"}),
}
_OTHER = "scenario:"


class StartForm(forms.Form):
    name = forms.RegexField(
        r"^[a-z0-9][a-z0-9_-]*$", max_length=50, help_text="Small letters, digits, - and _."
    )
    scenario = forms.ModelChoiceField(Scenario.objects.order_by("name"), empty_label=None)
    against = forms.MultipleChoiceField(
        label="Compare it with",
        widget=forms.CheckboxSelectMultiple,
        help_text="To try other rules, save them as a scenario of their own first.",
    )
    metric = forms.ChoiceField(
        label="Judge by the share of users with a", choices=[(m, m) for m in results.METRICS]
    )
    lift = forms.IntegerField(
        label="Smallest change worth finding, in percent", min_value=1, max_value=1000, initial=10
    )

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        names = Scenario.objects.order_by("name").values_list("name", flat=True)
        self.fields["against"].choices = [  # type: ignore[attr-defined]
            *((name, label) for name, (label, _) in READY_MADE.items()),
            *((_OTHER + name, f"The rules of {name}") for name in names),
        ]


def _variant(choice: str) -> dict[str, Any]:
    if choice in READY_MADE:
        return {"name": choice, "rules": READY_MADE[choice][1]}
    other = Scenario.objects.get(name=choice.removeprefix(_OTHER))
    defaults = {name: getattr(Rules(), name) for name in Rules.__struct_fields__}
    return {"name": other.name, "rules": defaults | other.rules}


def _result(row: Any) -> results.Result:
    """Counted once for each request, whose buttons and cards share one instance of the row."""
    if not hasattr(row, "result"):
        row.result = results.result_of(row)
    return cast(results.Result, row.result)


class Start(Operation):
    slug = verb = "add"
    title = "Start an experiment"
    explanation = "The scenario as it is becomes the control. Users are split evenly, by their id."
    form_class = StartForm

    def perform(self, **values: Any) -> str:
        variants = [{"name": "control"}, *map(_variant, values.pop("against"))]
        values |= {"scenario": values["scenario"].name, "lift": values["lift"] / 100}
        try:
            self.row = services.start(parse(values | {"variants": variants}, Plan))
        except BadRules as error:
            raise ValidationError(str(error)) from None
        return "The experiment is running."


class End(Operation):
    slug = "end"
    title = "End without a change"
    explanation = "Everyone gets the scenario's own rules again. The result is kept."

    @classmethod
    def applies_to(cls, row: Experiment) -> bool:
        return row.ended_at is None

    def adopted(self) -> str:
        return ""

    def perform(self, **values: Any) -> str:
        try:
            adopted = services.end(self.row, self.adopted()).adopted
        except BadRules as error:
            raise ValidationError(str(error)) from None
        return f"Everyone now gets {adopted}." if adopted else "The experiment has ended."


class Adopt(End):
    slug = "adopt"
    immediate = True
    title = "Adopt the winner"
    explanation = "The experiment ends, and the winner's rules become the scenario's own."

    @classmethod
    def applies_to(cls, row: Experiment) -> bool:
        return row.ended_at is None and _result(row).winner is not None

    @classmethod
    def permissions(cls, model: Any) -> list[str]:
        return [*super().permissions(model), "recommender.change_scenario"]

    def adopted(self) -> str:
        return _result(self.row).winner or ""


def _interval(estimate: Estimate | Mean, form: str) -> str:
    if estimate.low is None:
        return format(estimate.value, form)
    value, low, high = (format(each, form) for each in vars(estimate).values())
    return format_html(
        '{} <span class="console-note">({}&nbsp;to&nbsp;{})</span>', value, low, high
    )


@admin.register(Experiment)
class ExperimentAdmin(ConsoleAdmin[Experiment]):
    menu = Menu(204, "Recommendations", "science")
    intro = "An experiment serves variants of one scenario to different users, and compares them."
    when_empty = "Add a scenario first, then start an experiment on it."
    operations = [Start]
    row_operations = [Adopt, End]
    list_display = ["name", "on", "status", "started"]
    list_select_related = ("scenario",)
    fields = ["on", "status", "started"]
    on = column("scenario", "scenario", display.link_to)
    started = column("started", "started_at", display.relative)

    def status(self, experiment: Experiment) -> str:
        if not experiment.ended_at:
            return display.badge("running", "busy")
        return display.badge(f"adopted {experiment.adopted}" if experiment.adopted else "ended")

    def cards(self, request: HttpRequest, row: Experiment) -> list[Card]:
        result = _result(row)
        rows = [
            [
                display.badge(each.name, "good" if each.name == result.winner else "plain"),
                each.users,
                *(_interval(getattr(each, metric), ".1%") for metric in results.METRICS),
                _interval(each.revenue_per_user, ",.2f"),
            ]
            for each in result.variants
        ]
        headers = ["Variant", "Users", "Clicked", "Added to cart", "Bought", "Revenue per user"]
        changes = {
            each["name"]: {
                name: rule
                for name, rule in each["rules"].items()
                if rule != row.scenario.rules.get(name) and (rule or name in row.scenario.rules)
            }
            or "Nothing"
            for each in row.variants
        }
        footnote = (
            "Each user counts once, however many lists they saw. The 95% intervals in brackets "
            "hold however often you look. Only feedback that follows from a cited answer counts."
        )
        return [
            Card("Result", format_html("<p>{}</p>", result.advice), wide=True),
            Card("Variants", display.table(headers, rows), footnote=footnote, wide=True),
            Card("What each variant changes in the scenario", display.facts(changes), wide=True),
        ]
