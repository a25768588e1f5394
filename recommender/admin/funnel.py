"""The dashboard's card on how far users get in connecting, and how near the panel is."""

from ppsr_party.console import dashboard, display, funnel
from ppsr_party.console.display import Card
from ppsr_party.console.lists import count_rows
from recommender.exchange import groups, readiness
from recommender.exchange.models import Provider

TITLE = f"Connecting in the last {funnel.DAYS} days"


@dashboard.card("recommender.view_provider", position=27)
def connecting() -> Card:
    """The funnel, and the panel against the provider's minimum."""
    if not Provider.objects.exists():
        return Card(TITLE, display.note("Users can connect once a provider is paired."))
    totals = funnel.totals()[""]
    facts: dict[str, object] = {funnel.TITLES[step]: totals[step] for step in funnel.Step}
    facts["Linked users with feedback"], footnote = _panel()
    return Card(TITLE, display.facts(facts), footnote=footnote)


def _panel() -> tuple[str, str]:
    """The figure, and a sentence about it."""
    if readiness.is_panel_accepted():
        return display.badge("enough", "good"), ""
    members = readiness.possible_members()
    if (needed := readiness.members_needed()) is None:
        unknown = "The provider names its minimum, 51 by default, once it is offered a panel."
        return str(count_rows(members)), f"{groups.why_no_epoch()} {unknown}".strip()
    count = members[:needed].count()
    return (
        display.bar(count, f"{count:,} of {needed:,}", of=needed),
        f"Lists start by themselves once there are {needed:,} whose links the provider has too.",
    )
