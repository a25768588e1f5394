"""Reading the data as of one revision, and raising the revision when it changes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from django.db import connection, transaction
from django.db.models import Model, QuerySet
from numpy.typing import DTypeLike

from ppsr_party.records.models import Revision

_ADD = f"""
    INSERT INTO {Revision._meta.db_table} AS revision (topic, number) VALUES (%s, %s)
    ON CONFLICT (topic) DO UPDATE SET number = revision.number + excluded.number
    RETURNING number
"""


def current() -> Counter[str]:
    return Counter(dict(Revision.objects.values_list("topic", "number")))


def advance(topic: str) -> None:
    """Call this last in a transaction: other writers of the topic wait from here to the commit."""
    _add(topic, 1)


def reserve(topic: str) -> int:
    """The number that `advance` will set. Other writers of the topic wait until the commit."""
    return _add(topic, 0) + 1


def _add(topic: str, step: int) -> int:
    with connection.cursor() as cursor:
        cursor.execute(_ADD, [topic, step])
        return int(cursor.fetchone()[0])


@contextmanager
def snapshot() -> Iterator[Counter[str]]:
    """Every query inside sees the data as it was at the revisions that this yields."""
    with transaction.atomic(durable=True):
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield current()


CHUNK_ROWS = 50_000


def read_array(values: QuerySet[Model, object], dtype: DTypeLike) -> np.ndarray:
    """A `values_list` whose rows have that `dtype`, without a Python object for each at once."""
    # Outside a transaction, a server-side cursor would first copy the whole result.
    rows = values.iterator(chunk_size=CHUNK_ROWS) if connection.in_atomic_block else values
    return np.fromiter(rows, dtype=dtype)
