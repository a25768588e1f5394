"""The live model and the catalogue, as a process holds them. `upkeep` keeps them current."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from ppsr.arrays import Integers, Mask, Positions, PrimaryKeys, Records
from ppsr.item_models import Sparse, entries_of
from ppsr.popularity import HOUR, NO_VOTES, Popularity
from ppsr.ranking.model import Model
from ppsr.ranking.pipeline import Listing
from ppsr.ranking.products import Products
from ppsr.ranking.scores import Filter
from ppsr.ranking.sources.attributes import Attributes
from ppsr.ranking.sources.further import Further
from ppsr.vocabulary import Vocabulary
from ppsr_party import batching
from ppsr_party.records.revisions import Lanes, stamped_since
from recommender import sources
from recommender.serving.columns import Column, Labels, Values, padded, unread

TRENDING = "trending"
KEPT_COLUMNS = 128
KEPT_WINDOWS = 16


class _Kept(NamedTuple):
    lanes: Lanes
    size: int
    found: Values | Labels


_IS_VISIBLE = Column(bool, "NOT hidden")
GROUP = Column(str, "group_id")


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
    # The items by product, each one's most popular variant first, and where each product starts.
    # It is None if the products are the items.
    variants: tuple[Positions, Integers] | None = None
    # What is trending by these votes, for the days and the hour.
    windows: dict[tuple[int, float], Listing] = field(default_factory=dict)
    # A code for the content that the model has each item with, or 0 where that is not known.
    contents: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    # The last used is last.
    columns: dict[Column, _Kept] = field(default_factory=dict)
    # By name, what a route has worked out from columns and would not like to do again.
    derived: dict[str, object] = field(default_factory=dict)

    def caught_up(self, lanes: Lanes) -> Self:
        """With the items that are new at these lanes, and with those hidden or shown again."""
        changed = _IS_VISIBLE.read(self.lanes)
        items = self.items.extended(changed["pk"].astype(np.int64))
        visible = padded(self.visible, len(items))
        visible[items.positions(changed["pk"])] = changed["value"]
        return replace(self, items=items, visible=visible, lanes=lanes)

    def trending(self, days: int) -> Listing:
        """The products by their votes in the last so many days."""
        now = time.time()
        key = days, now // HOUR

        def weigh() -> Listing:
            totals = self.product_votes.trending(self.products.keys, days, now)
            (voted,) = totals.nonzero()
            return Listing.of(TRENDING, Sparse(voted, totals[voted]))

        listing = self.windows.get(key)
        if listing is None:
            if len(self.windows) >= KEPT_WINDOWS:
                self.windows.clear()
            listing = self.windows[key] = batching.aside(weigh, key=(self.product_votes, key))
        return listing

    def filter_of_products(self, passes: Filter) -> Filter:
        """A product passes if any of its variants does."""
        if self.variants is None:
            return passes
        order, starts = self.variants

        def any_passes(products: Positions) -> Mask:
            owners, entries = entries_of(starts, products)
            return np.bincount(owners, passes(order.take(entries)), len(products)) > 0

        return any_passes

    def variants_of(self, products: Positions, passes: Filter) -> Positions:
        """Of products that pass: their variants that do, each one's most popular first."""
        if self.variants is None:
            return products
        order, starts = self.variants
        _, entries = entries_of(starts, products)
        items = order.take(entries)
        return items[passes(items)]

    def with_votes(self, votes: Popularity) -> Self:
        products, variants = self.products, None
        if not products.are_items:
            order = np.lexsort((-votes.overall(products.items), products.of_item))
            variants = order, products.of_item[order].searchsorted(np.arange(len(products) + 1))
        pooled = products.votes(votes)
        model = self.model.with_votes(pooled, products.keys)
        return replace(
            self, model=model, votes=votes, product_votes=pooled, variants=variants, windows={}
        )

    def with_contents_noted(self) -> Self:
        """Of the items that have not changed since they were placed."""
        content = self._content()
        unchanged = f"CASE WHEN NOT {stamped_since(self.placed_lanes)} THEN {content.sql} END"
        return self._noting(Column(str, unchanged, content.parameters).read(None))[0]

    def with_edits_noted(self) -> tuple[Self, PrimaryKeys]:
        """Also gives the items that need placing. Most changes, such as a stock's, need none."""
        return self._noting(self._content().read(self.placed_lanes))

    def _content(self) -> Column:
        """All that the model knows an item by."""
        source = self.model.source(Attributes)
        names = source.columns if source else ()
        read = "".join(", attributes -> %s::text" for _ in names)
        views = "title, description, tags, categories, texts, hash_array(embedding)"
        return Column(str, f"ROW({views}, group_id{read})::text", names)

    def _noting(self, found: Records) -> tuple[Self, PrimaryKeys]:
        positions = self.items.positions(found["pk"])
        # An item that has just arrived waits for the next pass.
        found, positions = found[positions >= 0], positions[positions >= 0]
        contents = padded(self.contents, len(self.items))
        edited = found["pk"][contents[positions] != found["value"]]
        contents[positions] = found["value"]
        return replace(self, contents=contents), edited.astype(np.int64)

    def column(self, column: Column) -> NDArray[Any]:
        """Its value for each item. It is kept, and read again only where items change."""
        return cast(Values, self.read(column)).values

    def labels(self, column: Column) -> Labels:
        """As `column`, for a `list`."""
        return cast(Labels, self.read(column))

    def codes(self, sql: str, *parameters: str) -> Integers:
        """For each item, a number that stands for this text expression's value, or 0 if empty."""
        codes = cast(Values, self.read(Column(str, sql, parameters))).codes
        return np.zeros(len(self.items), np.int32) if codes is None else codes

    def groups(self) -> Integers | None:
        """The codes of the items' `group_id`, unless no item has one."""
        return cast(Values, self.read(GROUP)).codes

    def read(self, column: Column) -> Values | Labels:
        """What this process keeps of a column of any kind, brought up to date."""
        kept = self.columns.get(column)
        if kept is None or kept.lanes != self.lanes or kept.size != len(self.items):
            kept = _Kept(self.lanes, len(self.items), self._updated(column, kept))
        self.columns.pop(column, None)
        self.columns[column] = kept
        for stale in list(self.columns)[:-KEPT_COLUMNS]:
            self.columns.pop(stale, None)
        return kept.found

    def _updated(self, column: Column, old: _Kept | None) -> Values | Labels:
        def changed(found: Values | Labels, since: Lanes | None) -> Values | Labels:
            rows = column.read(since)
            positions = self.items.positions(rows["pk"])
            is_known = positions >= 0
            return found.changed(positions[is_known], rows["value"][is_known], len(self.items))

        if old:
            return changed(old.found, old.lanes)
        key = column, self.items, *self.lanes
        return batching.aside(lambda: changed(unread(column), None), key=key)


def with_groups_read(products: Products, items: Vocabulary, since: Lanes | None) -> Products:
    """Over those items, with the groups of any that have changed since then, or of all."""
    found = GROUP.read(since)
    return products.with_items(items, found["pk"], found["value"])


def read_items() -> tuple[PrimaryKeys, PrimaryKeys]:
    """The primary keys of all items, and of those that are not hidden."""
    found = _IS_VISIBLE.read(None)
    return found["pk"].astype(np.int64), found["pk"][found["value"]].astype(np.int64)
