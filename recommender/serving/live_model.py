"""The live model and the catalogue, as a process holds them. `upkeep` keeps them current."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ppsr.arrays import Floats, Integers, Mask, Positions, PrimaryKeys, Records
from ppsr.popularity import HOUR, NO_VOTES, Popularity
from ppsr.ranking.blends import Further
from ppsr.ranking.model import Model
from ppsr.ranking.products import Products
from ppsr.vocabulary import Vocabulary
from ppsr_party import batching
from ppsr_party.records import queries
from ppsr_party.records.revisions import Lanes, stamped_since
from recommender import sources

KEPT_COLUMNS = 128
KEPT_WINDOWS = 16


class Column(NamedTuple):
    """An SQL expression on an item, whose value is a `bool`, a `float` or a code for a text."""

    kind: type[bool | float | str]
    sql: str
    parameters: tuple[object, ...] = ()

    def read(self, since: Lanes | None) -> Records:
        """The `pk` and `value` of the items that have changed since then, or of every item."""
        sent, dtype = {
            bool: (f"boolsend(({self.sql}) IS TRUE)", "?"),
            float: (f"float8send({self.sql})", ">f8"),
            str: (f"int8send(COALESCE(hashtextextended(NULLIF({self.sql}, ''), 0), 0))", ">i8"),
        }[self.kind]
        query = f"""
            SELECT string_agg(int8send(id) || {sent}, '') FROM recommender_item
            WHERE {"true" if since is None else stamped_since(since)}
        """
        ((packed,),) = queries.run(query, self.parameters, prepare=False)
        return np.frombuffer(packed or b"", [("pk", ">i8"), ("value", dtype)])


class _Kept(NamedTuple):
    lanes: Lanes
    values: NDArray[Any]
    # For texts: a small number for each, because numpy can then look them up in a table.
    codes: Integers | None = None


_IS_VISIBLE = Column(bool, "NOT hidden")
GROUP = Column(str, "group_id")
_CONTENT = Column(str, "ROW(title, description, tags, categories, texts, group_id)::text")


@dataclass(frozen=True, eq=False)
class LiveModel:
    """The catalogue is always current. The newest items may lack a product for a moment.

    `model`, `products` and the extensions are always replaced together, so they agree.
    """

    # None before the first training, when the model is only popularity.
    version: int | None
    model: Model
    products: Products
    items: Vocabulary
    visible: Mask
    # The catalogue's revision in `items` and `visible`, and that in the model.
    lanes: Lanes
    placed_lanes: Lanes
    # Of the live model, of its popularity, and of the extensions.
    revision: Counter[str]
    extensions: Sequence[sources.Loaded] = ()
    further: Further = field(default_factory=dict)
    # The model's popularity comes from these. They are not read again before that time.
    votes: Popularity = NO_VOTES
    product_votes: Popularity = NO_VOTES
    read_votes_after: float = 0.0
    # The items by product, each product's most popular variant first. None without variants.
    variant_order: Positions | None = None
    # What is trending by these votes, for the days and the hour.
    windows: dict[tuple[int, float], Floats] = field(default_factory=dict)
    # A code for the content that the model has each item with, or 0 where that is not known.
    contents: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    # The last used is last.
    columns: dict[Column, _Kept] = field(default_factory=dict)

    def caught_up(self, lanes: Lanes) -> Self:
        """With the items that are new at these lanes, and with those hidden or shown again."""
        changed = _IS_VISIBLE.read(self.lanes)
        items = self.items.extended(changed["pk"].astype(np.int64))
        visible = _padded(self.visible, len(items))
        visible[items.positions(changed["pk"])] = changed["value"]
        return replace(self, items=items, visible=visible, lanes=lanes)

    def trending(self, days: int) -> Floats:
        """Each product's votes in the last so many days."""
        now = time.time()
        key = days, now // HOUR
        totals = self.windows.get(key)
        if totals is None:
            if len(self.windows) >= KEPT_WINDOWS:
                self.windows.clear()
            weigh = partial(self.product_votes.trending, self.products.keys, days, now)
            totals = self.windows[key] = batching.aside(weigh, key=(self.product_votes, key))
        return totals

    def with_votes(self, votes: Popularity) -> Self:
        products, order = self.products, None
        if not products.are_items:
            order = np.lexsort((-votes.overall(products.items), products.of_item))
        pooled = products.votes(votes)
        model = self.model.with_popularity(pooled, products.keys)
        return replace(
            self, model=model, votes=votes, product_votes=pooled, variant_order=order, windows={}
        )

    def with_contents_noted(self) -> Self:
        """Of the items that have not changed since they were placed."""
        unchanged = f"CASE WHEN NOT {stamped_since(self.placed_lanes)} THEN {_CONTENT.sql} END"
        return self._noting(Column(str, unchanged).read(None))[0]

    def with_edits_noted(self) -> tuple[Self, PrimaryKeys]:
        """Also gives the items that need placing. Most changes are only of a price or a stock."""
        return self._noting(_CONTENT.read(self.placed_lanes))

    def _noting(self, found: Records) -> tuple[Self, PrimaryKeys]:
        positions = self.items.positions(found["pk"])
        # An item that has just arrived waits for the next pass.
        found, positions = found[positions >= 0], positions[positions >= 0]
        contents = _padded(self.contents, len(self.items))
        edited = found["pk"][contents[positions] != found["value"]]
        contents[positions] = found["value"]
        return replace(self, contents=contents), edited.astype(np.int64)

    def column(self, column: Column) -> NDArray[Any]:
        """Its value for each item. It is kept, and read again only where items change."""
        return self._kept(column).values

    def codes(self, sql: str, *parameters: str) -> Integers:
        """For each item, a number that stands for this text expression's value, or 0 if empty."""
        codes = self._kept(Column(str, sql, parameters)).codes
        return np.zeros(len(self.items), np.int32) if codes is None else codes

    def groups(self) -> Integers | None:
        """The codes of the items' `group_id`, unless no item has one."""
        return self._kept(GROUP).codes

    def _kept(self, column: Column) -> _Kept:
        kept = self.columns.get(column)
        if kept is None or kept.lanes != self.lanes or len(kept.values) != len(self.items):
            kept = self._read(column, kept)
        self.columns.pop(column, None)
        self.columns[column] = kept
        for stale in list(self.columns)[:-KEPT_COLUMNS]:
            self.columns.pop(stale, None)
        return kept

    def _read(self, column: Column, old: _Kept | None) -> _Kept:
        if old:
            found = column.read(old.lanes)
        else:
            found = batching.aside(lambda: column.read(None), key=(column, *self.lanes))
        positions, size = self.items.positions(found["pk"]), len(self.items)
        positions, changed = positions[positions >= 0], found["value"][positions >= 0]
        values = _padded(old.values if old else np.zeros(0, changed.dtype.newbyteorder("=")), size)
        if old and np.array_equal(values[positions], changed):
            return _Kept(
                self.lanes, values, None if old.codes is None else _padded(old.codes, size)
            )
        values[positions] = changed
        if column.kind is not str or not values.any():
            return _Kept(self.lanes, values)
        codes = (np.unique(values, return_inverse=True)[1] + 1) * (values != 0)
        return _Kept(self.lanes, values, codes.astype(np.int32))


def _padded(values: NDArray[Any], size: int) -> NDArray[Any]:
    """A copy of that size."""
    copy = np.zeros(size, values.dtype)
    copy[: len(values)] = values[:size]
    return copy


def with_groups_read(products: Products, items: Vocabulary, since: Lanes | None) -> Products:
    """Over those items, with the groups of any that have changed since then, or of all."""
    found = GROUP.read(since)
    return products.with_items(items, found["pk"], found["value"])


def read_items() -> tuple[PrimaryKeys, PrimaryKeys]:
    """The primary keys of all items, and of those that are not hidden."""
    found = _IS_VISIBLE.read(None)
    return found["pk"].astype(np.int64), found["pk"][found["value"]].astype(np.int64)
