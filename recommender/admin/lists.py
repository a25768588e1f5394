"""Any user's list, and how often the lists that were served are acted on."""

from typing import Any

from django import forms
from django.conf import settings

from ppsr.ranking.model import SOURCES
from ppsr.ranking.timing import TIME_SOURCES
from ppsr_party.console import dashboard, display, pages
from ppsr_party.console.display import Card, Menu, Tone
from ppsr_party.records import limits
from recommender import clicks
from recommender.models import Feedback, Item, User
from recommender.serving import lists
from recommender.serving.requests import ListRequest
from recommender.serving.visitors import SocialStatus

LENGTH = 20
TONES: dict[SocialStatus, Tone] = {
    SocialStatus.READY: "good",
    SocialStatus.PENDING: "busy",
    SocialStatus.UNAVAILABLE: "warning",
    SocialStatus.NOT_LINKED: "plain",
}


class Query(forms.Form):
    user_id = forms.CharField(max_length=limits.ID_CHARACTERS, required=False)
    source = forms.ChoiceField(
        choices=[("", "all, blended"), *((name, name) for name in (*SOURCES, *TIME_SOURCES))],
        required=False,
    )


@pages.register
class Lists(pages.Page):
    slug = "lists"
    title = "A user's list"
    intro = "What the API would answer now. Looking logs no answer and starts no exchange."
    permissions = ["recommender.view_user", "recommender.view_item", "recommender.view_feedback"]
    menu = Menu(200, "Recommendations", "format_list_numbered")

    def get_context_data(self, **extra: Any) -> dict[str, Any]:
        self.query = Query(self.request.GET, label_suffix="")
        return super().get_context_data(query=self.query, **extra)

    def cards(self) -> list[Card]:
        if not self.query.is_valid():
            return []
        user_id, source = self.query.cleaned_data["user_id"], self.query.cleaned_data["source"]
        request = ListRequest(n=LENGTH, user_id=user_id, source=source or None)
        page = lists.serve(request, is_shown=False)
        empty = (
            "This source has nothing to offer." if source else "There are no items to recommend."
        )
        ranked = Card(whom(user_id, page), table_of(page, empty), wide=True)
        if user := page.visitor.user:
            return [ranked, _user(user, page.visitor.social_status), _history(user)]
        return [ranked]


def whom(user_id: str, page: lists.Page) -> str:
    if page.visitor.user:
        return f"For {user_id}"
    return f"{'There is no such user. ' if user_id else ''}For an anonymous visitor"


def table_of(page: lists.Page, empty: str) -> str:
    rows = [
        [
            rank,
            _item_link(entry.pk, entry.title or entry.item_id),
            display.badge(entry.source),
            entry.reason,
            f"{entry.score:.3f}",
        ]
        for rank, entry in enumerate(page.entries, start=1)
    ]
    return display.table(["#", "Item", "Source", "Reason", "Score"], rows, empty=empty)


def _user(user: User, status: SocialStatus) -> Card:
    social = display.badge(status.replace("_", " "), TONES[status])
    pending = "The user's next request starts the exchange, if none is under way."
    return Card(
        "User",
        display.facts({"User id": display.link_to(user), "Social list": social}),
        footnote=pending if status == SocialStatus.PENDING else "",
    )


def _history(user: User) -> Card:
    latest = Feedback.objects.filter(user=user).order_by("-timestamp")[:10]
    values = latest.values_list("item", "item__title", "item__external_id", "type", "value")
    rows = [[_item_link(key, title or name), *rest] for key, title, name, *rest in values]
    table = display.table(["Item", "Type", "Value"], rows, empty="This user has given none.")
    url = f"{display.url_of(Feedback, 'changelist')}?user={user.pk}"
    return Card("Latest feedback", table, url)


def _item_link(key: int, title: str) -> str:
    return display.link(display.excerpt(title), display.url_of(Item, "change", key))


@dashboard.card("recommender.view_feedback", position=20)
def click_through() -> Card:
    sources = clicks.by_source()
    best = max((each.rate for each in sources), default=0)
    rows = [
        [
            display.badge(each.source),
            each.shown,
            each.clicked,
            display.bar(each.rate, f"{each.rate:.1%}", of=best),
        ]
        for each in sources
    ]
    headers = ["Source", "Shown", "Clicked", "Rate"]
    return Card(
        "Click-through by source",
        display.table(headers, rows, empty="No list has been served yet."),
        footnote=f"From up to {clicks.SAMPLE:,} random answers of the last "
        f"{settings.PPSR_ANSWER_DAYS} days. A click is feedback that cites its answer_id and "
        "does not count against the item.",
    )
