"""What is sent to the server and what comes back, apart from how it travels."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, Self, TypedDict
from uuid import UUID

from ppsr_client.errors import ApiError, PpsrError

BATCH_ROWS = 5000
# A quarter of what the server takes, which leaves room to finish an order.
BATCH_BYTES = 8 * 2**20

Record = Mapping[str, Any]


class ListOptions(TypedDict, total=False):
    """The parameters that every list takes. The API's docs describe them."""

    user_id: str | None
    scenario: str | None
    n: int
    recent: Sequence[str]
    category: Sequence[str]
    attribute: Sequence[str]
    exclude: Sequence[str]
    feature: Sequence[str]
    fields: Sequence[str]
    include_seen: bool
    variety: float
    cursor: str | None


class RerankOptions(ListOptions, total=False):
    """`relevance` has a search engine's score for each item."""

    relevance: Sequence[float]


class FallbackOptions(ListOptions, total=False):
    """For the lists that other items fill once the route has no more."""

    fallback: bool


@dataclass(frozen=True)
class Item:
    item_id: str
    title: str
    score: float
    source: str
    reason: str
    # The attributes that were asked for with `fields`.
    fields: Record


@dataclass(frozen=True)
class Answer:
    answer_id: str
    items: list[Item]
    social: str
    # The user's variant, in an experiment.
    variant: str | None
    next_cursor: str | None
    route: str = field(repr=False)
    asked: Record = field(repr=False)

    @classmethod
    def of(cls, body: Any, route: str, asked: Record) -> Self:
        names = asked.get("fields", ())
        items = [
            Item(
                i["item_id"],
                i["title"],
                i["score"],
                i["source"],
                i["reason"],
                {n: i[n] for n in names},
            )
            for i in body["items"]
        ]
        rest = body["social"], body.get("variant"), body["next_cursor"]
        return cls(body["answer_id"], items, *rest, route, asked)

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]

    def feedback(self, item: Item, type: str, **fields: Any) -> Record:
        """A feedback record about one of these items, which credits this answer."""
        cited = {"item_id": item.item_id, "type": type, "answer_id": self.answer_id}
        return {"user_id": self.asked.get("user_id")} | cited | fields

    def impressions(self, items: Iterable[Item] | None = None) -> list[Record]:
        """Feedback records that say that these items, or else all, were on the user's screen."""
        shown = self.items if items is None else items
        return [self.feedback(item, "impression") for item in shown]


@dataclass
class Written:
    received: int = 0
    created: int = 0
    updated: int = 0

    def add(self, counts: Any) -> None:
        for name, total in vars(self).items():
            setattr(self, name, total + counts[name])

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Counts a refused batch's rows from the start of all the batches."""
        try:
            yield
        except PpsrError as error:
            error.stored = self.received
            for each in error.errors if isinstance(error, ApiError) else ():
                each["row"] = each.get("row", 0) + self.received
            raise


def encode(body: object) -> bytes:
    return json.dumps(body, default=_plain).encode()


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The records in order. Consecutive lines of one order stay in one batch."""
    batch: list[Record] = []
    size = 0
    for record in records:
        if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES:
            order = record.get("order_id")
            if order in (None, "") or order != batch[-1].get("order_id"):
                yield batch
                batch, size = [], 0
        batch.append(record)
        size += len(encode(record))
    if batch:
        yield batch
