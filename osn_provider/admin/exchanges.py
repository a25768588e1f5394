"""Partners' exchanges and epochs, and the rotation of this provider's keys."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Now
from django.http import HttpRequest

from osn_provider import states
from osn_provider.models import Charge, Epoch, Exchange, Partner
from ppsr_party.console import charts, counts, dashboard, display
from ppsr_party.console.admin import refusals
from ppsr_party.console.charts import Period
from ppsr_party.console.counts import Kind
from ppsr_party.console.display import Card, Menu, column
from ppsr_party.console.lists import ConsoleAdmin, StatefulAdmin, StatusFilter
from ppsr_party.console.pages import Operation
from ppsr_party.privacy import keyring
from ppsr_party.privacy.admin import log_link, rotation
from ppsr_party.privacy.models import Key
from ppsr_party.privacy.refusals import in_words
from workers.models import Job


@admin.register(Exchange)
class ExchangeAdmin(StatefulAdmin[Exchange]):
    menu = Menu(310, "Exchange", "sync_alt")
    intro = "What partners have asked for. Those that were refused at once are under Refusals."
    when_empty = "A partner starts one for each of its users who has a link."
    states = {
        "withdrawn": ("plain", Q(link=None)),
        "summed": ("good", Q(sketch__isnull=False)),
        "ranked": ("good", Q(ranking__isnull=False)),
        "refused": ("warning", ~Q(refusal="")),
        "failed": ("bad", Q(job__state=Job.State.FAILED)),
        "expired": ("plain", Q(expires_at__lte=Now())),
        "open": ("busy", Q(ranking=None)),
    }
    list_display = ["created_at", "partner", "status", "because", "target", "messages"]
    list_filter = [StatusFilter, "partner"]
    list_select_related = ["partner", "link__account"]
    fields = [
        "partner",
        "status",
        "refusal_detail",
        "retry_at",
        "target",
        "created_at",
        "job",
        "messages",
    ]
    messages = column("messages", "reference", log_link)
    because = column("refused because", "refusal", lambda code: in_words(code) or display.NOTHING)

    def target(self, exchange: Exchange) -> str:
        return display.link_to(exchange.link.account if exchange.link else None)


@dashboard.trend("osn_provider.view_exchange", position=10)
def exchanges_by_day(period: Period) -> list[Card]:
    answered = charts.totals(period, refusals.by_day(period, "sender", Kind.ANSWERED))
    refused = charts.totals(period, refusals.by_day(period, "reason", Kind.EXCHANGE))
    return [
        Card("Exchanges answered", answered, display.url_of(Exchange, "changelist")),
        Card("Exchanges refused", refused, refusals.see_them(Kind.EXCHANGE).url),
    ]


@dashboard.card("osn_provider.view_exchange", position=20)
def exchanges() -> Card:
    # Naming the partners lets the quotas' index find the recent rows.
    theirs = Exchange.objects.filter(partner__in=Partner.objects.all())
    facts = ExchangeAdmin.tally(theirs.filter(created_at__gt=Now() - timedelta(days=1)))
    # One that is refused at once leaves no row.
    if refused := counts.of_last_day(Kind.EXCHANGE).aggregate(all=Sum("count"))["all"]:
        facts["Refused"] = display.link(f"{refused:,}", refusals.see_them(Kind.EXCHANGE).url)
    body = display.facts(facts) if facts else display.note("There have been none.")
    return Card("Exchanges in the last 24 hours", body, display.url_of(Exchange, "changelist"))


@admin.register(Charge)
class ChargeAdmin(ConsoleAdmin[Charge]):
    title = "Budgets"
    menu = Menu(315, "Exchange", "savings")
    intro = "Each sketch takes μ² from its target's budget with that partner. Newest first."
    when_empty = "No sketch has been made yet."
    ordering = ("-created_at",)
    list_display = fields = ("account_id", "partner", "amount", "created_at")
    search_fields = ["account_id"]
    search_help_text = "Account id"


@admin.register(Epoch)
class EpochAdmin(ConsoleAdmin[Epoch]):
    menu = Menu(320, "Exchange", "groups")
    intro = "The panels that partners have sent. Only members who have a link are kept."
    when_empty = "A paired partner sends one once enough of its users have feedback."
    list_display = ["reference", "partner", "status", "because", "panel_size", "created_at"]
    fields = [
        "partner",
        "status",
        "because",
        "method",
        "is_key_proved",
        "panel_size",
        "created_at",
        "messages",
    ]
    messages = column("messages", "reference", log_link)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Epoch]:
        return states.with_members(super().get_queryset(request))

    @admin.display(description="refused because")
    def because(self, epoch: Epoch) -> str:
        return states.why_unusable(epoch) or display.NOTHING

    def status(self, epoch: Epoch) -> str:
        if states.why_unusable(epoch):
            return display.badge("refused", "bad")
        if epoch.state == Epoch.State.ARRIVING:
            received = len(epoch.received_chunks)
            return display.bar(received, f"{received} of {epoch.chunks} parts", of=epoch.chunks)
        return display.badge(epoch.state, "good" if epoch.state == Epoch.State.SERVING else "plain")


@rotation
class RotateWeightsKey(Operation):
    slug = "rotate-weights"
    verb = "add"
    title = "Rotate the Paillier key"
    explanation = "Exchanges that are running finish under the old key. Partners need do nothing."

    def perform(self, **values: Any) -> str:
        return f"The Paillier key is now {keyring.rotate(Key.Purpose.WEIGHTS)}."


@rotation
class RotateBases(Operation):
    slug = "rotate-bases"
    verb = "add"
    title = "Rotate the bases"
    explanation = "Each partner proves its rows on the new ones from its next epoch."

    def perform(self, **values: Any) -> str:
        return f"The bases are now {keyring.rotate(Key.Purpose.BASES)}."


@rotation
class RotateIdentity(Operation):
    slug = "rotate-identity"
    verb = "add"
    title = "Replace the identity"
    explanation = "Every partner's exchanges stop until it has paired with a renewed credential."
    dangerous = True

    def perform(self, **values: Any) -> str:
        return f"The identity is now {keyring.rotate(Key.Purpose.IDENTITY)}."
