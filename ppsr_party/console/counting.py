"""Counting and paging whose cost does not grow with the table."""

import json
from dataclasses import dataclass
from functools import cached_property

from django.core.paginator import Paginator
from django.db.models import QuerySet

# Counts are exact up to here, and a list's pages end here.
EXACT_ROWS = 10_000


@dataclass(frozen=True)
class Size:
    counted: int
    # The query planner's figure, which is only worth showing for a whole table.
    estimate: int = 0

    @property
    def is_exact(self) -> bool:
        return self.counted <= EXACT_ROWS

    def __str__(self) -> str:
        if self.is_exact:
            return f"{self.counted:,}"
        if self.estimate > EXACT_ROWS:
            return f"about {float(f'{self.estimate:.2g}'):,.0f}"
        return f"over {EXACT_ROWS:,}"


def size(rows: QuerySet) -> Size:
    keys = rows.order_by().values("pk")
    counted = keys[: EXACT_ROWS + 1].count()
    if rows.query.has_filters():
        return Size(counted)
    return Size(counted, json.loads(keys.explain(format="json"))[0]["Plan"]["Plan Rows"])


class BoundedPaginator(Paginator):
    template_name = "console/pagination.html"
    object_list: QuerySet

    @cached_property
    def size(self) -> Size:
        return size(self.object_list)

    @cached_property
    def count(self) -> int:
        return min(self.size.counted, EXACT_ROWS)
