"""For rows whose status is not a column, but follows from several."""

from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.http import HttpRequest
from django.utils.text import capfirst

from ppsr_party.console import display
from ppsr_party.console.display import Tone
from ppsr_party.console.lists import ConsoleAdmin


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, capfirst(name)) for name in model_admin.states]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(standing=self.value()) if self.value() else queryset


class StatefulAdmin(ConsoleAdmin):
    # A row has the first status whose condition it meets.
    states: Mapping[str, tuple[Tone, Q]]
    list_filter: Any = [StatusFilter]

    @classmethod
    def _with_standing(cls, rows: QuerySet) -> QuerySet:
        cases = (When(condition, then=Value(name)) for name, (_, condition) in cls.states.items())
        return rows.annotate(standing=Case(*cases))

    @classmethod
    def tally(cls, rows: QuerySet) -> dict[str, str]:
        """For each status, a count that leads to its list. Nothing if there are no rows."""
        counts = dict(cls._with_standing(rows).values_list("standing").annotate(Count("pk")))
        url = display.url_of(rows.model, "changelist")
        return {
            capfirst(name): display.link(f"{counts.get(name, 0):,}", f"{url}?status={name}")
            for name in cls.states
            if counts
        }

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return self._with_standing(super().get_queryset(request))

    @admin.display
    def status(self, row: Any) -> str:
        return display.badge(row.standing, self.states[row.standing][0])
