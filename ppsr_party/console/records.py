"""A table's records in the console. Changes go through the store, like everyone else's."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import CASCADE, Model, QuerySet
from django.db.models.deletion import get_candidate_relations_to_delete
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import capfirst

from ppsr_party.console import counting, display
from ppsr_party.console.display import Card
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.console.pages import Operation
from ppsr_party.console.record_forms import RecordForm
from ppsr_party.records import store
from ppsr_party.records.faults import BadRecords
from ppsr_party.records.tables import BadField, Record, Table


class Edit(Operation):
    slug = "edit"
    title = "Edit"
    submit = "Save"

    def get_form(self, form_class: Any = None) -> RecordForm:
        self.form = RecordForm(self.owner.table_of(self.row), self.row, **self.get_form_kwargs())
        return self.form

    def perform(self, **values: Any) -> str:
        try:
            self.save(self.form.table, self.form.record())
        except BadField as fault:
            raise _invalid(fault.field, str(fault)) from None
        except BadRecords as error:
            raise _invalid(error.faults[0].field, error.faults[0].message) from None
        return f"The {self.model._meta.verbose_name} was saved."

    def save(self, table: Table, record: Record) -> None:
        self.owner.write(table, record)


class Add(Edit):
    slug = verb = "add"
    title = "Add"

    def save(self, table: Table, record: Record) -> None:
        row = table.clean(record)
        if table.matching({key.name: row[key.column] for key in table.keys}).exists():
            raise ValidationError(f"This {self.model._meta.verbose_name} exists already.")
        super().save(table, record)


class WholeRecord(Operation):
    """Reaches whatever refers to the record, and so needs permission for that too."""

    @classmethod
    def permissions(cls, model: type[Model]) -> list[str]:
        models = [model, *(relation.related_model for relation in _dependants(model))]
        return [name for each in models for name in super(WholeRecord, cls).permissions(each)]


class Delete(WholeRecord):
    slug = verb = "delete"
    title = "Delete"
    dangerous = True

    def explain(self) -> str:
        if not (related := _related_counts(self.row)):
            return "This cannot be undone."
        warning = "This cannot be undone. Whatever refers to it is deleted too:"
        return format_html("{}{}", warning, display.facts(related))

    def perform(self, **values: Any) -> str:
        self.owner.erase(self.row)
        return f"The {self.model._meta.verbose_name} was deleted."

    def get_success_url(self) -> str:
        return reverse(self.home)


class RecordAdmin(ConsoleAdmin):
    table: Table
    section = "Data"
    counted = True
    list_select_related = ()
    operations: Sequence[type[Operation]] = (Add,)
    row_operations: Sequence[type[Operation]] = (Edit, Delete)
    when_empty = "Send them to the API, load them from a file, or add one here."

    def table_of(self, row: Any) -> Table:
        return self.table

    def write(self, table: Table, record: Record) -> None:
        store.write_records(table, [record])

    def erase(self, row: Any) -> None:
        store.delete(self.table_of(row), self.model._default_manager.filter(pk=row.pk))

    def cards(self, request: HttpRequest, row: Any) -> list[Card]:
        cards = [
            Card(capfirst(extra.column), display.facts(_verbatim(values)))
            for extra in self.table.extras
            if (values := getattr(row, extra.column))
        ]
        if related := _related_counts(row):
            cards.append(Card("Referred to by", display.facts(related)))
        return cards

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        """What the rows refer to is read afterwards, so that skipped rows cost no join."""
        references = [field.name for field in self.opts.fields if field.is_relation]
        return super().get_queryset(request).prefetch_related(*references)


def _verbatim(values: Record) -> dict[str, str]:
    """A year or a postcode must not be written like an amount."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
    }


def _invalid(field: str, message: str) -> ValidationError:
    return ValidationError({field: f"{field} {message}.".strip()})


def _dependants(model: type[Model]) -> list[Any]:
    """The foreign keys from other records. What is derived from a record is not listed."""
    relations: Iterable[Any] = get_candidate_relations_to_delete(model._meta)
    return [
        relation
        for relation in relations
        if relation.on_delete is CASCADE
        and isinstance(admin.site._registry.get(relation.related_model), RecordAdmin)
    ]


def _related_counts(row: Model) -> dict[str, str]:
    keys = defaultdict(list)
    for relation in _dependants(type(row)):
        keys[relation.related_model].append(relation.field.name)
    counts = {}
    for model, names in keys.items():
        for name in names:
            size = counting.size(model._default_manager.filter(**{name: row}))
            label = capfirst(model._meta.verbose_name_plural) + f", as {name}" * (len(names) > 1)
            url = f"{display.url_of(model, 'changelist')}?{name}={row.pk}"
            counts[label] = display.link(size, url)
    return counts
