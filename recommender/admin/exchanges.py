"""Each user's exchange, and the epochs that exchanges run on."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import Exists, F, Q, QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest

from ppsr_party.console import dashboard, display
from ppsr_party.console.display import Card, Menu, Tone, column
from ppsr_party.console.lists import ConsoleAdmin, StatefulAdmin
from ppsr_party.console.pages import Operation
from ppsr_party.privacy.admin import log_link, rotation
from ppsr_party.privacy.refusals import in_words
from recommender.exchange import epochs, groups, lifetimes
from recommender.exchange.models import Epoch, Exchange, Provider


@admin.register(Exchange)
class ExchangeAdmin(StatefulAdmin[Exchange]):
    menu = Menu(310, "Exchange", "sync_alt")
    intro = "Each linked user's latest exchange with the provider."
    when_empty = "One starts when a linked user signs up or first asks for a list."
    states = {
        "set aside": ("warning", lifetimes.IS_SET_ASIDE),
        "expired": ("plain", Q(expires_at__lte=Now())),
        "ready": ("good", Q(items__isnull=False)),
        "refused": ("warning", ~Q(refusal="")),
        "pending": ("busy", Q(job__isnull=False, job__finished_at=None)),
        "failed": ("bad", Q(items=None)),
    }
    deferred = ["blinding", "items", "sketch"]
    ordering = ("-expires_at",)
    list_display = ["user", "status", "because", "created_at", "messages"]
    fields = [
        "user",
        "status",
        "because",
        "refusal_detail",
        "mu",
        "created_at",
        "messages",
        "expires_at",
        "allowed_until",
        "job",
        "last_error",
    ]
    search_fields = ["user"]
    search_help_text = "User id"
    because = column("refused because", "refusal", lambda code: in_words(code) or display.NOTHING)
    last_error = column("last error", "error")
    messages = column("messages", "reference", log_link)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Exchange]:
        return super().get_queryset(request).annotate(error=F("job__error"))


@dashboard.card("recommender.view_exchange", position=26)
def exchanges() -> Card:
    counts = ExchangeAdmin.tally(Exchange.objects.all())
    body = display.facts(counts) if counts else display.note(ExchangeAdmin.when_empty)
    return Card("Exchanges", body, display.url_of(Exchange, "changelist"))


class Renew(Operation):
    slug = verb = "add"
    title = "New epoch"
    explanation = "Freezes the panel as it is now. The old epoch serves until the new is complete."

    def perform(self, **values: Any) -> str:
        if reason := groups.why_no_epoch():
            raise ValidationError(reason)
        epochs.renew()
        return "The new epoch is queued."


@rotation
class RotateRowsKey(Operation):
    slug = "rotate-rows"
    verb = "add"
    title = "Rotate the key"
    explanation = "Starts a new epoch, and with it a new key for the stored rows."

    def perform(self, **values: Any) -> str:
        epochs.renew()
        return "An epoch under a new key is queued."


def progress_of(epoch: Epoch, *, is_paired: bool) -> str:
    if epoch.state != Epoch.State.REFUSED and not is_paired:
        return display.badge("waits for a working pairing", "warning")
    if epoch.state == Epoch.State.SERVING and epoch.method != settings.PPSR_EXCHANGE_METHOD:
        return display.badge("of another method", "warning")
    if epoch.state == Epoch.State.SERVING and epoch.refusal:
        return display.badge("refused", "bad")
    if epoch.state == Epoch.State.UPLOADING:
        caption = f"{epoch.uploaded:,} of {epoch.panel_size:,} members sent"
        return display.bar(epoch.uploaded, caption, of=epoch.panel_size)
    tones: dict[str, Tone] = {Epoch.State.SERVING: "good", Epoch.State.REFUSED: "bad"}
    return display.badge(epoch.state, tones.get(epoch.state, "busy"))


@admin.register(Epoch)
class EpochAdmin(ConsoleAdmin[Epoch]):
    menu = Menu(320, "Exchange", "groups")
    intro = "A frozen panel of linked users, whose tastes the exchanges draw on."
    when_empty = "One starts by itself once enough users have given feedback, and some are linked."
    operations = [Renew]
    deferred = ["candidates", "bases"]
    list_display = ["reference", "status", "method", "panel_size", "created_at"]
    fields = ["status", "refusal", "method", "panel_size", "departures", "created_at", "messages"]
    messages = column("messages", "reference", log_link)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Epoch]:
        working = Provider.objects.filter(trouble="", refusal="")
        return super().get_queryset(request).annotate(is_paired=Exists(working))

    def status(self, epoch: Any) -> str:
        return progress_of(epoch, is_paired=epoch.is_paired)

    def is_changing(self, row: Epoch) -> bool:
        return row.state == Epoch.State.UPLOADING
