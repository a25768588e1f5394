"""The audit log, and all that it says about one exchange or epoch."""

from typing import Any
from uuid import UUID

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest
from django.urls import reverse
from django.utils.text import capfirst

from ppsr_party.console import display, pages
from ppsr_party.console.display import Card
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.privacy.models import AuditEntry

ENTRIES_PER_PAGE = 30


class KindFilter(admin.SimpleListFilter):
    """Django's filter on a column would read the whole log to list the events."""

    title = parameter_name = "kind"
    sent, received = Q(event__startswith="sent "), Q(event__startswith="received ")
    kinds = {"sent": sent, "received": received, "other events": ~(sent | received)}

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, capfirst(name)) for name in self.kinds]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(self.kinds.get(self.value() or "", Q()))


@admin.register(AuditEntry)
class AuditEntryAdmin(ConsoleAdmin):
    section = "Exchange"
    icon = "receipt_long"
    position = 360
    intro = "What crossed to the other party, and what changed the terms. It holds nobody's id."
    when_empty = "Pairings, keys, erasures and every message of an exchange are logged here."
    list_display = ["event", "at", "counterpart", "about", "size"]
    fields = ["event", "at", "counterpart", "about"]
    list_filter = [KindFilter]
    search_fields = ["event__icontains"]
    search_help_text = "An event, or a reference"

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet, search_term: str
    ) -> tuple[QuerySet, bool]:
        try:
            return queryset.filter(reference=UUID(search_term.strip())), False
        except ValueError:
            return super().get_search_results(request, queryset, search_term)

    @admin.display(description="exchange or epoch")
    def about(self, entry: AuditEntry) -> str:
        return log_link(entry.reference)

    @admin.display(description="bytes")
    def size(self, entry: AuditEntry) -> str:
        return display.readable(entry.details.get("bytes"))

    def cards(self, request: HttpRequest, row: AuditEntry) -> list[Card]:
        return [Card("Details", _details(row))] if row.details else []


@pages.register
class Conversation(pages.Page):
    slug = "messages"
    title = "What was sent and received"
    permissions = ["ppsr_privacy.view_auditentry"]

    def cards(self) -> list[Card]:
        try:
            reference = UUID(self.request.GET.get("reference", ""))
        except ValueError:
            raise Http404 from None
        entries = AuditEntry.objects.filter(reference=reference).order_by("pk")
        shown = Paginator(entries, ENTRIES_PER_PAGE).get_page(self.request.GET.get("page"))
        intro = f"For {reference}, in order. Both parties log the same digest for each message."
        self.extra_context = {"paging": shown, "intro": intro}
        cards = [
            Card(
                f"{step}. {capfirst(entry.event)}",
                _details(entry),
                footnote=f"{entry.counterpart} · {entry.at:%Y-%m-%d %H:%M:%S %Z}",
                wide=True,
            )
            for step, entry in enumerate(shown, start=shown.start_index())
        ]
        return cards or [Card("Nothing is logged", display.note("Or its entries have expired."))]


def log_link(reference: UUID | None) -> str:
    """Leads to every entry about that exchange or epoch."""
    if reference is None:
        return display.NOTHING
    url = f"{reverse('admin:messages')}?reference={reference}"
    return display.link(display.code(str(reference)), url)


def _details(entry: AuditEntry) -> str:
    """A message's fields first, and then its size and digest."""
    details = dict(entry.details)
    return display.readable(details.pop("fields", {}) | details)
