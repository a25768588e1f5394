"""A form for one record of a table. The store checks it, as it does a record from the API."""

from typing import Any

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import capfirst

from ppsr_party.records import kinds, limits
from ppsr_party.records.tables import Extra, Field, Record, Table


class LinesField(forms.CharField):
    def prepare_value(self, value: Any) -> str:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return (super().to_python(value) or "").splitlines()

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(self.prepare_value(initial)) != self.to_python(data)


class ExtrasField(forms.JSONField):
    def __init__(self, table: Table, extra: Extra) -> None:
        self.table, self.extra = table, extra
        super().__init__(
            required=False,
            initial={},
            widget=forms.Textarea({"rows": 2}),
            help_text=f'A JSON object, such as {{"{extra.prefix}language": "French"}}.',
        )

    def to_python(self, value: Any) -> Any:
        try:
            parsed = super().to_python(value) or {}
        except RecursionError:
            raise ValidationError(f"This is nested more than {limits.NESTING} deep.") from None
        if not isinstance(parsed, dict):
            raise ValidationError("This must be a JSON object, in curly brackets.")
        for name in parsed:
            if name in self.table.by_name or self.table.extra_for(name) is not self.extra:
                raise ValidationError(f"The name “{name}” does not belong in this field.")
        return parsed

    def bound_data(self, data: Any, initial: Any) -> Any:
        return forms.fields.InvalidJSONInput(data or "")


class RecordForm(forms.Form):
    def __init__(self, table: Table, row: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.table = table
        self.stored: Record = {}
        self.fields |= {field.name: _form_field(field) for field in table.fields}
        self.fields |= {extra.column: ExtrasField(table, extra) for extra in table.extras}
        if row:
            (record,) = table.records(table.select(table.matching({}).filter(pk=row.pk)))
            self.stored = msgspec.to_builtins({name: record[name] for name in table.by_name})
            extras = {extra.column: getattr(row, extra.column) for extra in table.extras}
            self.initial = self.stored | extras
            for key in table.keys:
                self.fields[key.name].disabled = True

    def record(self) -> Record:
        """A field that was not touched keeps its stored value exactly."""
        values = self.cleaned_data
        changed = [name for name in self.changed_data if name in self.table.by_name]
        record = self.stored | {name: values[name] for name in changed}
        for extra in self.table.extras:
            # The store removes a name whose value is blank.
            record |= dict.fromkeys(self.initial.get(extra.column, {})) | values[extra.column]
        return record


def _form_field(field: Field) -> forms.Field:
    label = capfirst(field.name.replace("_", " "))
    options: dict[str, Any] = {"label": label, "help_text": field.help}
    options["required"] = field.is_required
    if field.kind is kinds.FLAG:
        return forms.BooleanField(**options)
    if field.kind is kinds.TEXT:
        return forms.CharField(widget=forms.Textarea({"rows": 2}), **options)
    if field.kind is kinds.TEXT_LIST:
        options["help_text"] += " One on each line."
        return LinesField(widget=forms.Textarea({"rows": 3}), **options)
    if choices := field.kind.schema.get("enum"):
        named = [(choice, choice) for choice in choices]
        return forms.ChoiceField(choices=named, initial=field.kind.blank, **options)
    return forms.CharField(**options)
