"""Reads each item's source back from the answer log."""

from collections import defaultdict
from uuid import UUID

from django.db import connection

# Follows `recommender_answer AS answer` in a FROM clause, and gives a row for each of its items.
SHOWN = """CROSS JOIN LATERAL (
    SELECT item, answer.sources[COALESCE(get_byte(answer.source_places, place::int - 1) + 1, place)]
    FROM unnest(answer.items) WITH ORDINALITY AS page (item, place)
) AS shown (item, source)"""


def sources_shown_in(answers: list[UUID]) -> dict[UUID, dict[int, str]]:
    """For each of the answers, the source of each item."""
    found: dict[UUID, dict[int, str]] = defaultdict(dict)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT id, item, source FROM recommender_answer AS answer {SHOWN} WHERE id = ANY(%s)",
            [answers],
        )
        for answer, item, source in cursor.fetchall():
            found[answer][item] = source
    return found
