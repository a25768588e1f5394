"""The recommenders that this provider serves, and their limits."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet, Sum
from django.http import HttpRequest
from django.utils.text import capfirst

from osn_provider import partners, states
from osn_provider.admin import consent_page
from osn_provider.exchange import budgets
from osn_provider.models import Charge, Partner
from osn_provider.states import PartnerState
from ppsr_party.api.admin import CredentialAdmin, Revoke
from ppsr_party.console import dashboard, display
from ppsr_party.console.display import Card, Menu, Tone
from ppsr_party.console.pages import ChangeSettings, Operation, Secret
from ppsr_party.privacy import audit_log

ADVICE = "Give it to the partner's operator, who enters it under Pairing with this site's address."
LIMITS = [field for field in Partner._meta.fields if field.help_text]
TONES: dict[PartnerState, Tone] = {
    PartnerState.ACTIVE: "good",
    PartnerState.NO_EPOCH: "busy",
    PartnerState.NOT_CALLED: "busy",
    PartnerState.RENEWED: "warning",
    PartnerState.PAUSED: "warning",
    PartnerState.SPENT: "warning",
}


class PartnerForm(forms.ModelForm[Partner]):
    class Meta:
        model = Partner
        fields = ["name"]


class AddPartner(Operation):
    slug = verb = "add"
    title = "Add a partner"
    explanation = "It can run exchanges only for the accounts that have a link to it."
    form_class = PartnerForm

    def perform(self, **values: Any) -> Secret:
        return Secret(partners.add(**values), ADVICE)


class Renew(Operation):
    slug = "renew"
    title = "Renew the credential"
    explanation = "The old one stops working at once. A revoked partner is admitted again."

    def perform(self, **values: Any) -> Secret:
        return Secret(partners.add(name=self.row.name), ADVICE)


class RevokePartner(Revoke):
    explanation = (
        "Its exchanges stop at once, and it deletes its social lists after a day. "
        "Its links are kept, and renewing admits it again."
    )

    def perform(self, **values: Any) -> str:
        partners.revoke(Partner.objects.filter(pk=self.row.pk))
        return "The partner's credential is revoked."


class ChangeLimits(ChangeSettings):
    title = "Change the limits"
    fields = [field.name for field in LIMITS]

    @transaction.atomic
    def perform(self, **values: Any) -> str:
        changes: dict[str, Any] = {name: str(values[name]) for name in self.form.changed_data}
        if changes:
            audit_log.record("limits changed", counterpart=self.row.name, **changes)
        return super().perform(**values)


def _usage(partner: Any) -> str:
    quota = partner.exchanges_per_partner
    return display.bar(partner.used, f"{partner.used:,} of {quota:,}", of=quota)


def _status(partner: Partner) -> str:
    state = states.of_partner(partner)
    return display.badge(state, TONES.get(state, "bad"))


def _last_call(partner: Partner) -> str:
    return display.relative(partner.last_call_at) if partner.last_call_at else display.NOTHING


@admin.register(Partner)
class PartnerAdmin(CredentialAdmin[Partner]):
    menu = Menu(300, "Exchange", "handshake")
    intro = "Recommenders that may run exchanges. Only a hash of each credential is stored."
    when_empty = "Add a recommender to give it a credential."
    operations = [AddPartner]
    row_operations = [ChangeLimits, consent_page.EditConsentPage, Renew, RevokePartner]
    list_display = fields = ("name", "status", "last_call", "starts_with", "usage", "created_at")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Partner]:
        return states.with_usage(super().get_queryset(request))

    def status(self, holder: Partner) -> str:
        return _status(holder)

    def last_call(self, partner: Partner) -> str:
        return _last_call(partner)

    @admin.display(description="exchanges this period")
    def usage(self, partner: Partner) -> str:
        return _usage(partner)

    def cards(self, request: HttpRequest, row: Partner) -> list[Card]:
        limits = {
            str(capfirst(field.verbose_name)): display.joined(
                display.readable(getattr(row, field.name)), display.note(str(field.help_text))
            )
            for field in LIMITS
        }
        spent = budgets.counted(row).values("account_id").annotate(total=Sum("amount"))
        budget = {
            "Accounts charged in the period": spent.count(),
            "Of them, with too little left for a sketch": spent.filter(
                total__gt=row.target_budget - row.mu**2
            ).count(),
        }
        return [
            Card("Limits", display.facts(limits)),
            Card("Budgets", display.facts(budget), display.url_of(Charge, "changelist")),
            consent_page.card(row),
        ]


@dashboard.card("osn_provider.view_partner", position=10)
def partner_list() -> Card:
    rows = [
        [display.link_to(partner), _status(partner), _last_call(partner), _usage(partner)]
        for partner in states.with_usage(Partner.objects.order_by("name"))[:20]
    ]
    headers = ["Partner", "Status", "Last call", "Exchanges this period"]
    table = display.table(headers, rows, empty=PartnerAdmin.when_empty)
    return Card("Partners", table, display.url_of(Partner, "changelist"), wide=True)
