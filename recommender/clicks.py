"""How often an item that was shown led to feedback."""

from dataclasses import dataclass

from django.conf import settings
from django.db import connection

from recommender.models import Answer, Feedback

SAMPLE = 5000

# Answer ids are random, so the lowest are a fair sample. The newest have had no time for clicks.
_BY_SOURCE = f"""
    WITH sample AS MATERIALIZED (
        SELECT items, sources, ARRAY(
            SELECT item_id FROM {Feedback._meta.db_table}
            WHERE answer_id = answer.id AND type NOT IN ('dislike', 'return') AND value > 0
                AND NOT (type = 'rating' AND value <= %(low_rating)s)
        ) AS clicked
        FROM {Answer._meta.db_table} AS answer ORDER BY id LIMIT %(sample)s
    )
    SELECT source, count(*), count(*) FILTER (WHERE item = ANY(clicked))
    FROM sample, unnest(items, sources) AS shown (item, source)
    GROUP BY source ORDER BY 2 DESC, source
"""


@dataclass(frozen=True)
class Clicks:
    source: str
    shown: int
    clicked: int

    @property
    def rate(self) -> float:
        return self.clicked / self.shown


def by_source() -> list[Clicks]:
    parameters = {"sample": SAMPLE, "low_rating": settings.PPSR_FEEDBACK.low_up_to}
    with connection.cursor() as cursor:
        cursor.execute(_BY_SOURCE, parameters)
        return [Clicks(*row) for row in cursor.fetchall()]
