"""The provider that this recommender is paired with."""

from typing import Any

from django import forms
from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import reverse

from ppsr.exchange.terms import Method
from ppsr_party.console import dashboard, display, pages
from ppsr_party.console.display import Card, Menu
from ppsr_party.console.pages import ChangeSettings, Operation
from ppsr_party.privacy import audit_log
from recommender.admin.exchanges import progress_of
from recommender.exchange import budget, groups, lifetimes, pairing
from recommender.exchange.models import EndedLink, Epoch, Exchange, Provider

UNPAIRED = "Not paired. Lists are made from this recommender's own data alone."
LISTS = {
    pairing.Lists.KEEP.value: "It is the same partner. Keep the lists.",
    pairing.Lists.DELETE.value: "It is another partner. Delete the lists.",
}


class PairForm(forms.Form):
    url = forms.CharField(label="Address", help_text="Such as https://social.example.")
    credential = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="What the provider showed when it added you as a partner. It is not shown again.",
    )
    # Shown only once pairing has found that it must ask.
    lists = forms.ChoiceField(
        label="Social lists", choices=LISTS, required=False, widget=forms.HiddenInput
    )


class Pair(Operation):
    slug = "pair"
    title = "Pair"
    explanation = "Nothing is saved unless the provider answers and accepts the credential."
    form_class = PairForm

    def get_initial(self) -> dict[str, Any]:
        provider = pairing.current()
        return {"url": provider.url} if provider else {}

    def form_valid(self, form: forms.BaseForm) -> HttpResponse:
        try:
            return super().form_valid(form)
        except pairing.Undecided as question:
            choices = [(choice.value, LISTS[choice]) for choice in question.choices]
            form.fields["lists"].widget = forms.RadioSelect(choices=choices)
            form.add_error(None, f"Nothing has changed yet. {question}")
            form.add_error("lists", "Choose, and enter the credential again.")
            return self.form_invalid(form)

    def perform(self, **values: Any) -> str:
        return f"Paired with {pairing.pair(**values)}."


class WhilePaired(Operation):
    @classmethod
    def applies_to(cls, row: None) -> bool:
        return Provider.objects.exists()


class ChangeLimits(WhilePaired, ChangeSettings):
    title = "Change the limits"
    explanation = "They apply to the direct method."
    fields = ["largest_epsilon", "daily_epsilon"]

    def subject(self) -> Provider:
        return Provider.objects.get()

    @transaction.atomic
    def perform(self, **values: Any) -> str:
        if values:
            audit_log.record("limits changed", counterpart=self.subject().url, **values)
        return super().perform(**values)


class Unpair(WhilePaired):
    slug = "unpair"
    verb = "delete"
    title = "Unpair"
    dangerous = True

    def explain(self) -> str:
        count = lifetimes.stored().count()
        return (
            f"The credential and {count:,} social list{pluralize(count)} are deleted. "
            "To mend a pairing or enter a new credential, use Pair, which keeps the lists."
        )

    def perform(self, **values: Any) -> str:
        pairing.unpair()
        return "The provider and its lists are gone."


@pages.register
class Pairing(pages.Page):
    slug = "pairing"
    title = "Pairing"
    intro = "A social network can rank items for your new users, without seeing items or feedback."
    permissions = ["recommender.view_provider"]
    menu = Menu(300, "Exchange", "handshake")
    model = Provider
    operations = [Pair, ChangeLimits, Unpair]

    def cards(self) -> list[Card]:
        if (provider := pairing.current()) is None:
            return [Card("Provider", display.note(UNPAIRED))]
        identity = {"Pinned identity": display.code(provider.fingerprint)}
        return [
            Card("Provider", display.facts(_status_facts(provider) | identity)),
            _privacy(provider),
        ]


def _privacy(provider: Provider) -> Card:
    if settings.PPSR_EXCHANGE_METHOD == Method.DIRECT:
        limits = {
            "Method": Method.DIRECT,
            "ε of an exchange": settings.PPSR_BLINDING.epsilon,
            "Largest ε allowed": provider.largest_epsilon,
            "ε spent today": _spending(provider),
        }
        return Card("Privacy", display.facts(limits), footnote="A smaller ε means more noise.")
    current = Exchange.objects.filter(expires_at__gt=Now())
    facts = {
        "Method": Method.STORED_ROWS,
        "Stored sketches": current.filter(sketch__len__gt=0).count(),
        "Implausible sketches": current.filter(sketch__len=0).count(),
        "Users whose budget is spent": current.filter(refusal="target_budget").count(),
    }
    footnote = "The provider decrypts nothing. It adds the noise, and sets each user's budget."
    return Card("Privacy", display.facts(facts), footnote=footnote)


@dashboard.card("recommender.view_provider", position=25)
def provider_status() -> Card:
    body = display.note(UNPAIRED)
    if provider := pairing.current():
        facts = _status_facts(provider)
        if settings.PPSR_EXCHANGE_METHOD == Method.DIRECT:
            facts["ε spent today"] = _spending(provider)
        body = display.facts(facts)
    return Card("Provider", body, reverse("admin:pairing"))


def _status_facts(provider: Provider) -> dict[str, Any]:
    state = pairing.state_of(provider)
    facts = {"Status": display.badge(state.name, "bad" if state.advice else "good")}
    if state.advice:
        facts["What to do"] = state.advice
    facts["Address"] = provider.url
    if ended := EndedLink.objects.count():
        facts["Ended links that it has yet to hear of"] = display.readable(ended)
    epoch = Epoch.objects.defer("candidates", "bases").order_by("pk").last()
    if epoch is None:
        reason = groups.why_no_epoch() or "One starts by itself, within a day at most."
        return facts | {"Newest epoch": f"None. {reason}"}
    facts["Newest epoch"] = display.link_to(epoch, progress_of(epoch, is_paired=not state.advice))
    return facts | ({"Refused because": epoch.refusal} if epoch.refusal else {})


def _spending(provider: Provider) -> str:
    spent, limit = budget.spent_today(provider), provider.daily_epsilon
    return display.bar(spent, f"{display.readable(spent)} of {display.readable(limit)}", of=limit)
