"""The dashboard's card on how far members get in connecting, and how near each panel is."""

from osn_provider import states
from osn_provider.models import Partner
from ppsr_party.console import dashboard, display, funnel
from ppsr_party.console.display import Card

FOOTNOTE = (
    "A partner's users get lists once enough of them are in its panel. That takes a link, and "
    "feedback at the partner."
)


@dashboard.card("osn_provider.view_partner", position=12)
def connecting() -> Card:
    """A row for each partner."""
    totals, rows = funnel.totals(), []
    for partner in Partner.objects.filter(revoked_at=None).order_by("name")[:20]:
        panel = states.panel_progress(partner)
        rows.append(
            [
                display.link_to(partner),
                *(totals[partner.name][step] for step in funnel.Step),
                _towards(panel.linked, panel.needed),
                _towards(panel.consenting, panel.needed) if panel.consenting else "None sent yet",
            ]
        )
    headers = ["Partner", *map(funnel.TITLES.__getitem__, funnel.Step), "Links", "In the panel"]
    table = display.table(headers, rows, empty="Members can connect once there is a partner.")
    return Card(f"Connecting in the last {funnel.DAYS} days", table, footnote=FOOTNOTE, wide=True)


def _towards(count: int, needed: int) -> str:
    if count >= needed:
        return display.badge(f"{needed:,} or more", "good")
    return display.bar(count, f"{count:,} of {needed:,}", of=needed)
