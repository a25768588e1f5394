"""Which accounts have consented to be used for which partner."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError

from osn_provider import consent, tables
from osn_provider.models import Account, Link, Partner
from ppsr_party.console.pages import Operation
from ppsr_party.console.records import Delete, RecordAdmin


class GrantForm(forms.Form):
    partner = forms.ModelChoiceField(Partner.objects.order_by("name"))
    account_id = forms.CharField()

    def clean_account_id(self) -> str:
        if not Account.objects.filter(external_id=self.cleaned_data["account_id"]).exists():
            raise ValidationError("There is no account with that id.")
        return self.cleaned_data["account_id"]


class Grant(Operation):
    slug = verb = "add"
    title = "Record consent"
    explanation = "Do this only if the account's owner has agreed. It issues a random social id."
    form_class = GrantForm

    def perform(self, **values: Any) -> str:
        consent.grant(**values)
        return "The account is linked."


class Withdraw(Delete):
    title = "Withdraw"

    def explain(self) -> str:
        return "The account is no longer used for this partner, who is told to drop its list."


@admin.register(Link)
class LinkAdmin(RecordAdmin):
    table = tables.LINKS
    icon = "link"
    position = 105
    intro = "An account's consent to be used for one partner, under an id that only that one knows."
    when_empty = "No account is used in an exchange until it has a link."
    operations = [Grant]
    row_operations = [Withdraw]
    list_display = fields = ["account", "partner", "social_id"]
    list_filter = ["partner"]
    search_fields = ["account"]
    search_help_text = "Account id"

    def erase(self, row: Link) -> None:
        consent.withdraw(Link.objects.filter(pk=row.pk))
