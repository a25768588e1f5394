"""How the reading of members from Mastodon is going."""

from collections.abc import Iterator

from django.contrib import admin
from django.db.models import Count, Min

from osn_provider.mastodon import health, revoking
from osn_provider.mastodon.models import Reading, Revocation
from ppsr_party.console import attention, dashboard, display
from ppsr_party.console.attention import Concern, Step
from ppsr_party.console.display import Card, Menu, url_of
from ppsr_party.console.lists import StatefulAdmin, StatusFilter


@admin.register(Reading)
class ReadingAdmin(StatefulAdmin[Reading]):
    menu = Menu(135, "Data", "sync")
    intro = "Members whose follows, posts and reactions are read from Mastodon every day."
    when_empty = "A member is read once they have connected through your Mastodon server."
    states = {
        "failing": ("bad", health.FAILING),
        "waiting": ("busy", health.WAITING),
        "late": ("warning", health.LATE),
        "current": ("good", health.CURRENT),
    }
    list_display = ["account", "status", "read_at", "due_at", "last_error"]
    list_filter = [StatusFilter]
    list_select_related = ["account"]
    fields = ["account", "status", "read_at", "due_at", "posts_are_hidden", "last_error"]
    deferred = ["follows_so_far"]
    search_fields = ["account"]
    search_help_text = "Account id"


@dashboard.card("osn_provider.view_reading", position=30)
def readings() -> Card:
    facts = ReadingAdmin.tally(Reading.objects.all())
    body = display.note("No member has connected through Mastodon.")
    if facts:
        oldest = Reading.objects.aggregate(at=Min("read_at"))["at"]
        body = display.facts({**facts, "Oldest reading": oldest})
    hidden = Reading.objects.filter(posts_are_hidden=True).exists()
    footnote = "The server shows visitors no posts, so posts and boosts are not read."
    url = url_of(Reading, "changelist")
    return Card("Members read from Mastodon", body, url, footnote if hidden else "")


@attention.check("osn_provider.view_reading")
def failing_readings() -> Iterator[Concern]:
    step = Step("See the readings", url_of(Reading, "changelist"))
    failing = Reading.objects.filter(health.FAILING).values_list("last_error")
    for error, count in failing.annotate(count=Count("pk")).order_by("-count")[:3]:
        yield Concern(
            f"Reading from Mastodon fails for {count:,} of your members.",
            f"{error} It is tried again by itself, and what was read before still counts.",
            step,
        )
    late = Reading.objects.filter(health.LATE).count()
    if late:
        yield Concern(
            f"{late:,} of your members were last read from Mastodon over two days ago.",
            "The workers are behind, the rate limits allow no more, or their partner has ended.",
            step,
        )
    unrevoked = Revocation.objects.exclude(last_error="").first()
    if unrevoked:
        yield Concern(
            "A token that is no longer needed could not be revoked.",
            f"{unrevoked.last_error} It is tried for {revoking.GIVE_UP_AFTER.days} days, and then "
            "deleted.",
            step,
        )
