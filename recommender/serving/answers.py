"""The log of pages served. A cursor is the id of the page before.

The next page is the best of what has not been shown, scored afresh. So it neither skips nor
repeats, whatever feedback, items or models arrive in between.
"""

from uuid import UUID

from recommender.models import Answer, User
from recommender.serving.pages import Page

# Paging ends once this many items have been shown.
DEEPEST = 5000


class UnknownCursor(LookupError):
    pass


def shown_before(cursor: UUID | None, *, route: str, user: User | None) -> list[int]:
    if cursor is None:
        return []
    previous = Answer.objects.filter(pk=cursor, route=route).first()
    # A visitor who was unknown on one page has become a user by giving feedback on it.
    if previous is None or previous.user_id not in (None, user and user.pk):
        raise UnknownCursor
    shown = previous.earlier_items + previous.items
    if len(shown) >= DEEPEST:
        raise UnknownCursor
    return shown


def record(page: Page, *, route: str, user: User | None, shown: list[int]) -> tuple[UUID, bool]:
    """The answer's id, and whether it leads to another page."""
    answer = Answer.objects.create(
        route=route,
        user=user,
        items=[entry.key for entry in page.entries],
        sources=[entry.source for entry in page.entries],
        earlier_items=shown,
    )
    return answer.pk, page.has_more and len(shown) + len(page.entries) < DEEPEST
