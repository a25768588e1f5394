"""Partners' exchanges and epochs, and the rotation of this provider's keys."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import Q
from django.db.models.functions import Now

from osn_provider.models import Charge, Epoch, Exchange, Partner
from ppsr_party.console import dashboard, display
from ppsr_party.console.display import Card, Menu, column
from ppsr_party.console.lists import ConsoleAdmin, StatefulAdmin, StatusFilter
from ppsr_party.console.pages import Operation
from ppsr_party.privacy import keyring
from ppsr_party.privacy.admin import log_link, rotation
from ppsr_party.privacy.models import Key
from workers.models import Job


@admin.register(Exchange)
class ExchangeAdmin(StatefulAdmin[Exchange]):
    menu = Menu(310, "Exchange", "sync_alt")
    intro = "What partners have asked for, newest first. The encrypted messages are never shown."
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
    list_display = ["created_at", "partner", "status", "target", "messages"]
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

    def target(self, exchange: Exchange) -> str:
        return display.link_to(exchange.link.account if exchange.link else None)


@dashboard.card("osn_provider.view_exchange", position=20)
def exchanges() -> Card:
    # Naming the partners lets the quotas' index find the recent rows.
    theirs = Exchange.objects.filter(partner__in=Partner.objects.all())
    counts = ExchangeAdmin.tally(theirs.filter(created_at__gt=Now() - timedelta(days=1)))
    body = display.facts(counts) if counts else display.note("There have been none.")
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
    when_empty = "A paired partner sends one after it has trained a model."
    list_display = ["reference", "partner", "status", "method", "panel_size", "created_at"]
    fields = [
        "partner",
        "status",
        "refusal",
        "method",
        "is_key_proved",
        "panel_size",
        "created_at",
        "messages",
    ]
    messages = column("messages", "reference", log_link)

    def status(self, epoch: Epoch) -> str:
        if epoch.state == Epoch.State.ARRIVING and epoch.refusal:
            return display.badge("proof failed", "bad")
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
