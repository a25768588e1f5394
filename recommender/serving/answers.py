"""The log of pages served. A cursor is the id of the page before.

The next page is the best of what has not been shown, scored afresh. So it neither skips nor
repeats, whatever feedback, items or models arrive in between.
"""

from uuid import UUID, uuid4

from django.db import connection

from recommender.models import Answer, User
from recommender.serving.pages import Page

# Paging ends once this many items have been shown.
DEEPEST = 5000

# The commit does not wait for the disk: a crash may cost the last moment's cursors, and no data.
# The user is looked up again, because they may have been deleted since the request began.
_RECORD = """
    INSERT INTO recommender_answer (id, route, user_id, items, sources, earlier_items)
    SELECT %s, %s, (SELECT id FROM recommender_user WHERE id = %s FOR KEY SHARE),
        %s::bigint[], %s::varchar[], %s::bigint[]
    FROM set_config('synchronous_commit', 'off', true)
"""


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
    answer_id = uuid4()
    keys, sources = [entry.key for entry in page.entries], [entry.source for entry in page.entries]
    with connection.cursor() as cursor:
        cursor.execute(_RECORD, [answer_id, route, user.pk if user else None, keys, sources, shown])
    return answer_id, page.has_more and len(shown) + len(keys) < DEEPEST
