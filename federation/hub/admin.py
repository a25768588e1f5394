"""The hub's console."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError

from federation.commands import FEATURES_HELP
from federation.console import cards
from federation.console.ledger import LedgerAdmin, RoundsAdmin
from federation.console.picture import GraphPage
from federation.hub import ledger, rounds, verification
from federation.hub.models import Admission, Entry, Federation, Round
from ppsr.federation.graph import Graph
from ppsr.ledger.statements import Violation
from ppsr_party.console import dashboard, display, pages
from ppsr_party.console.display import Card, Menu
from ppsr_party.console.pages import Operation, Page, Secret

admin.site.register(Entry, LedgerAdmin)
admin.site.register(Round, RoundsAdmin)


class CreateForm(forms.Form):
    name = forms.CharField(max_length=100)
    features = forms.CharField(help_text=f"These are {FEATURES_HELP}.")
    url = forms.CharField(label="Address", help_text="Where members reach this hub.")
    founder = forms.CharField(help_text="A short name for the first member, such as books.")


class Create(Operation):
    slug = verb = "add"
    title = "Create a federation"
    form_class = CreateForm

    @classmethod
    def applies_to(cls, row: None) -> bool:
        return not any(each.state().members for each in Federation.objects.all())

    def perform(self, **values: Any) -> Secret:
        advice = "Send this invitation to the first member, privately. It joins with it."
        return Secret(ledger.create(**values).text(), advice)


class OfFederation(Operation):
    @classmethod
    def applies_to(cls, row: None) -> bool:
        return not Create.applies_to(row)


class StartRound(OfFederation):
    slug = "round"
    title = "Start a round"
    explanation = "Members upload, vote, and then serve the fusion of what they accepted."

    def perform(self, **values: Any) -> str:
        return f"Round {rounds.start().arguments['number']} is starting."


class AdmitForm(forms.Form):
    name = forms.CharField()


class Admit(OfFederation):
    slug = "admit"
    title = "Admit a member"
    explanation = "A member can then invite a newcomer under this name."
    form_class = AdmitForm

    def perform(self, **values: Any) -> str:
        ledger.admit(**values)
        return f"A member can now invite {values['name']}."


class Verify(OfFederation):
    slug = "verify"
    verb = "view"
    title = "Verify the ledger"
    explanation = "Checks every entry, signature and stored file."

    def perform(self, **values: Any) -> str:
        try:
            return str(verification.verify())
        except Violation as error:
            raise ValidationError(str(error)) from None


@dashboard.card("federation_hub.view_federation", position=10)
def summary() -> Card:
    if federation := Federation.objects.first():
        return cards.summary(federation, federation.state())
    return Card("No federation yet", display.note("Create one under Members."))


@pages.register
class MembersPage(Page):
    slug = "members"
    title = "Members"
    menu = Menu(400, cards.SECTION, "diversity_3")
    model = Federation
    permissions = ["federation_hub.view_federation"]
    operations = [Create, StartRound, Admit, Verify]

    def cards(self) -> list[Card]:
        if (federation := Federation.objects.first()) is None:
            return [Card("No federation yet", display.note("A hub runs one federation."))]
        admissions, state = Admission.objects.all(), federation.state()
        more: dict[str, dict[str, Any]] = {
            "Last seen": {admission.name: admission.seen_at for admission in admissions},
            "Serves round": {admission.name: admission.serving or None for admission in admissions},
        }
        return [cards.summary(federation, state), cards.balances(state, more)]


@pages.register
class HubGraphPage(GraphPage):
    slug = "coded-graph"
    permissions = MembersPage.permissions
    intro = "The fused graph as the hub knows it: codes, and none of their meanings."

    def graph(self) -> tuple[Graph, Mapping[int, str]] | None:
        federation = Federation.objects.first()
        adopted = federation.state().adopted if federation else None
        content = ledger.stored(adopted.fusion.graph) if adopted else None
        return (Graph.decode(content), {}) if content else None
