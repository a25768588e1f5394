"""Scenarios, and their editor."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from ppsr_party.console import display, editing
from ppsr_party.console.display import Card, Menu
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.console.pages import Operation
from ppsr_party.console.records import LinesField
from recommender import feedback_types, sources
from recommender.admin.lists import PERMISSIONS
from recommender.admin.preview import PreviewForm
from recommender.scenarios import services
from recommender.scenarios.models import Scenario
from recommender.scenarios.rules import BadRules, Rules, ScenarioRecord, parse

BLANK_ROWS = 2


def _lines(label: str, help_text: str = "") -> LinesField:
    widget = forms.Textarea({"rows": 1})
    return LinesField(label=label, help_text=help_text, required=False, widget=widget)


def _row_fields(kind: str) -> dict[str, forms.Field]:
    """The fields of one boost, pin or cap. A row that is left empty is dropped."""
    text, number = forms.CharField, forms.IntegerField
    rows: dict[str, dict[str, forms.Field]] = {
        "boosts": {
            "category": _lines("Categories"),
            "attribute": _lines("Conditions"),
            "factor": forms.FloatField(label="Factor", required=False),
        },
        "pins": {
            "item_id": text(label="Item id", required=False),
            "position": number(label="Position", required=False),
            "starts": text(label="From", required=False),
            "ends": text(label="Until", required=False),
        },
        "caps": {
            "by": text(label="By", required=False),
            "most": number(label="At most", required=False),
        },
        "rotation": {
            "shown": number(label="Times shown", required=False),
            "days": number(label="Within days", required=False),
        },
    }
    return rows[kind]


SECTIONS = {
    "boosts": "A factor above 1 lifts the matching items. Below 1 it lowers them, and 0 buries.",
    "pins": "Dates look like 2027-03-01 or 2027-03-01T09:00, in UTC. Both may be left empty.",
    "caps": "The most items on a page that share a category, or an attribute such as brand.",
    "rotation": "Buries what a user was shown this often here, and did nothing with.",
}


class ScenarioForm(forms.Form):
    name = forms.CharField(help_text="What your app sends as scenario=, such as home or cart.")
    category = _lines("Only these categories", "One on each line.")
    attribute = _lines(
        "Only items that meet",
        "One on each line, such as stock>0 or brand=$item.brand.",
    )
    exclude = _lines("Never these items", "One id on each line.")
    seen_types = forms.MultipleChoiceField(
        label="Leave out what the user has given",
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    variety = forms.FloatField(
        min_value=0,
        max_value=1,
        required=False,
        help_text="From 0 to 1. The higher it is, the less a list's items resemble each other.",
    )
    source = forms.ChoiceField(label="Rank by", required=False)
    without_sources = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple, required=False)

    def __init__(self, scenario: Scenario | None, **options: Any) -> None:
        super().__init__(**options)
        self.stored = rules = scenario.rules if scenario else {}
        self.types = feedback_types.that_can_be_seen()
        self.initial = {"name": scenario and scenario.name, "seen_types": self.types} | rules
        self.fields["seen_types"].choices = [(name, name) for name in self.types]  # type: ignore[attr-defined]
        self.fields["name"].disabled = bool(scenario)
        names = [(name, name) for name in sources.names()]
        self.fields["source"].choices = [("", "all sources, blended"), *names]  # type: ignore[attr-defined]
        self.fields["without_sources"].choices = names  # type: ignore[attr-defined]
        self.rows: dict[str, list[dict[str, str]]] = {}
        for kind in SECTIONS:
            stored = rules.get(kind) or {}
            rows = [stored] if kind == "rotation" else [*stored, *[{}] * BLANK_ROWS]
            # The page may have shown more rows than are stored by now.
            while any(name.startswith(f"{kind}-{len(rows)}-") for name in self.data):
                rows.append({})
            self.rows[kind] = [self._add_row(kind, n, row) for n, row in enumerate(rows)]
        if scenario:
            editing.remember_shown(self)

    def _add_row(self, kind: str, number: int, stored: dict[str, Any]) -> dict[str, str]:
        names = {}
        for part, field in _row_fields(kind).items():
            names[part] = name = f"{kind}-{number}-{part}"
            self.fields[name], self.initial[name] = field, stored.get(part)
        return names

    def sections(self) -> Iterator[tuple[str, str, list[list[forms.BoundField]]]]:
        for kind, help_text in SECTIONS.items():
            yield (
                kind,
                help_text,
                [[self[name] for name in row.values()] for row in self.rows[kind]],
            )

    def plain_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.base_fields]

    def rules(self) -> Rules:
        values = self.cleaned_data
        document = {name: values.get(name) for name in Rules.__struct_fields__ if values.get(name)}
        document["seen_types"] = (
            None if {*values["seen_types"]} == {*self.types} else values["seen_types"]
        )
        for kind, rows in self.rows.items():
            given = (
                {p: values[n] for p, n in row.items() if values[n] not in ("", None, [])}
                for row in rows
            )
            if filled := list(filter(None, given)):
                document[kind] = filled[0] if kind == "rotation" else filled
        touched = self.touched_rules()
        kept = {name: rule for name, rule in self.stored.items() if name not in touched}
        return parse(kept | {name: document[name] for name in document.keys() & touched}, Rules)

    def touched_rules(self) -> list[str]:
        """All the boosts, pins or caps count as one rule."""
        changed = {name.partition("-")[0] for name in self.changed_data}
        return [name for name in Rules.__struct_fields__ if name in changed]


class Edit(Operation):
    slug = "edit"
    title = "Edit"
    submit = "Save"
    template_name = "recommender/scenario.html"

    def get_form(self, form_class: Any = None) -> ScenarioForm:
        self.form = ScenarioForm(self.row, **self.get_form_kwargs())
        return self.form

    def get_context_data(self, **extra: Any) -> dict[str, Any]:
        asked = PreviewForm(self.request.POST or None, label_suffix="")
        return super().get_context_data(preview_form=asked, **extra)

    def touched(self) -> list[str]:
        return [display.label(name) for name in self.form.touched_rules()]

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "preview" in request.GET:
            return HttpResponse(self.preview())
        return super().post(request, *args, **kwargs)

    def preview(self) -> str:
        """The list under the rules as they stand in the form. Nothing is stored or logged."""
        if not self.request.user.has_perms(PERMISSIONS):
            return display.note("A preview needs permission to view users, items and feedback.")
        form = self.get_form()
        form.fields["name"].required = False
        asked = PreviewForm(self.request.POST)
        try:
            for each in (form, asked):
                for name, errors in each.errors.items():
                    raise BadRules(f"{each[name].label}: {errors[0]}")
            services.check_against_catalogue(rules := form.rules())
            return asked.shown(rules)
        except BadRules as error:
            return format_html('<p class="errorlist">{}</p>', error)

    def perform(self, **values: Any) -> str:
        if not self.row and Scenario.objects.filter(name=values["name"]).exists():
            raise ValidationError({"name": "There is a scenario with this name already."})
        try:
            name = parse({"name": values["name"]}, ScenarioRecord).name
        except BadRules:
            raise ValidationError(
                {"name": "Use up to 50 small letters, digits, - and _."}
            ) from None
        try:
            self.row = services.save(name, self.form.rules())
        except BadRules as error:
            raise ValidationError(str(error)) from None
        if running := self.row.experiment_set.filter(ended_at=None).defer("sealed_key").first():
            return (
                f"The scenario was saved. Users in the experiment {running} keep the earlier "
                "rules until you end it."
            )
        return "The scenario was saved. It applies from the next request."


class Add(Edit):
    slug = verb = "add"
    title = "Add a scenario"


class Delete(Operation):
    slug = verb = "delete"
    title = "Delete"
    dangerous = True
    explanation = "Requests that name it will be refused. Its ended experiments are deleted too."

    def perform(self, **values: Any) -> str:
        try:
            services.delete(Scenario.objects.get(pk=self.row.pk))
        except BadRules as error:
            raise ValidationError(str(error)) from None
        return "The scenario was deleted."

    def get_success_url(self) -> str:
        return display.url_of(Scenario, "changelist")


@admin.register(Scenario)
class ScenarioAdmin(ConsoleAdmin[Scenario]):
    menu = Menu(202, "Recommendations", "rule")
    intro = "A scenario is a place in your app, with its own filters and rules."
    when_empty = "Add one, then send its name as scenario= with any list request."
    operations = [Add]
    row_operations = [Edit, Delete]
    ordering = ("name",)
    list_display = ["name", "has"]
    fields = ["name"]

    @admin.display(description="rules")
    def has(self, scenario: Scenario) -> str:
        return display.badges(name.replace("_", " ") for name in scenario.rules)

    def cards(self, request: HttpRequest, row: Scenario) -> list[Card]:
        rules = display.readable(row.rules) if row.rules else display.note("It has no rules yet.")
        cards = [Card("Rules", rules)]
        if request.user.has_perm("recommender.view_experiment"):
            rows = [
                [display.link_to(each), each.ended_at or display.badge("running", "busy")]
                for each in row.experiment_set.defer("sealed_key").order_by("-pk")
            ]
            table = display.table(["Name", "Ended"], rows, empty="None has been run on it.")
            cards.append(Card("Experiments", table))
        return cards
