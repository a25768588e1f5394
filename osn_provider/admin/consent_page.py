"""A partner's consent page, on the partner's page of the console."""

from typing import Any

from django.db.models import Model
from django.template.defaultfilters import linebreaksbr

from osn_provider.connections import consent_pages, wording
from osn_provider.models import Partner
from osn_provider.sign_in import servers
from ppsr_party.console import display
from ppsr_party.console.display import Card
from ppsr_party.console.pages import ChangeSettings


class EditConsentPage(ChangeSettings):
    slug = "consent"
    title = "Edit the consent page"
    explanation = (
        "A change applies to those who connect from now on. Every link keeps the wording that its "
        "member agreed to."
    )
    form_class = consent_pages.ConsentPageForm
    fields = form_class.Meta.fields

    def subject(self) -> Model:
        """The standard wording is shown, and stored only if the operator changes it."""
        page, server = consent_pages.of(self.row), servers.current()
        if server and not page.text:
            page.text = wording.standard(self.row.allowed_method, server.kind)
        return page

    def perform(self, **values: Any) -> str:
        consent_pages.change(self.row, **values)
        return "The consent page was saved."


def card(partner: Partner) -> Card:
    """What a member would read now."""
    page, server = consent_pages.of(partner), servers.current()
    text = wording.present(page, server).text if server else "Set up signing in first."
    facts = {
        "Members may return to": ", ".join(page.return_addresses) or "No address yet",
        "They read": linebreaksbr(text),
    }
    return Card("Consent page", display.facts(facts))
