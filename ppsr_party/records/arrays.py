"""Query results as numpy arrays, without a Python object for every row at once."""

import numpy as np
from django.db import connection
from django.db.models import QuerySet
from numpy.typing import DTypeLike

CHUNK_ROWS = 50_000


def read_array(values: QuerySet, dtype: DTypeLike) -> np.ndarray:
    """`values` is a `values_list`, and `dtype` the type of one of its rows."""
    # Outside a transaction, a server-side cursor would first copy the whole result.
    rows = values.iterator(chunk_size=CHUNK_ROWS) if connection.in_atomic_block else values
    return np.fromiter(rows, dtype=dtype)
