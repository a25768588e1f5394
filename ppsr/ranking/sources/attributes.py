"""The items that share an attribute with the user's, such as the brand, or have a like price."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Positions, StoredArrays, pack_json, unpack_json
from ppsr.clustering.matrices import strongest
from ppsr.clustering.views import ItemContent
from ppsr.item_models import Sparse, pack_table, sum_rows, unpack_table
from ppsr.ranking.context import Context
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources import base
from ppsr.ranking.sources.base import Advice, Fitting, Priors, Source
from ppsr.vocabulary import Vocabulary

ATTRIBUTES = "attributes"
MOST_ATTRIBUTES = 6
FAVOURITES = 50
_SPANS = ("last", "latest", "long")


@dataclass(frozen=True, eq=False)
class Attributes(Source):
    """It proposes the most popular items that share a value with the user's latest ones.

    Attributes:
        names: Of the attributes whose values are words.
        codes: Names × items: a number for the item's value, or 0 if it has none.
        ignored: The codes that most items have, which therefore say nothing.
        prices: The log of each item's price, or 0 if it has none. It has no row if few have one.
        values: The codes that there were in the training.
        favourites: Values × items: the most popular items with each, from 1 down to 0.
        commonness: For each value, the log of its items' votes. To share a rare one says more.
    """

    name = ATTRIBUTES
    reason = "Has something in common with items that you were interested in"
    reason_with_cause = "Has something in common with “{}”"
    is_optional = True

    names: Sequence[str]
    codes: Integers
    ignored: Integers
    prices: Floats
    values: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))
    favourites: csr_array = field(default_factory=lambda: csr_array((0, 0), dtype=np.float32))
    commonness: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def fit(cls, data: TrainingData, fitting: Fitting) -> Self | None:
        contents = data.contents
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for content in contents:
            for name, value in content.attributes.items():
                counts[name][value] += 1
        # A value tells items apart if several have it, but not most.
        telling = {
            name: sum(count for count in values.values() if 1 < count <= len(contents) / 2)
            for name, values in counts.items()
        }
        names = [name for name in sorted(telling) if telling[name] >= len(contents) / 5]
        names = sorted(names, key=telling.__getitem__, reverse=True)[:MOST_ATTRIBUTES]
        has_prices = sum(bool(content.price) for content in contents) >= len(contents) / 5
        if not (len(contents) and (names or has_prices)):
            return None
        commonest = {name: counts[name].most_common(1)[0] for name in names}
        ignored = [
            _code(name, value) for name, (value, n) in commonest.items() if n > len(contents) / 2
        ]
        nothing = np.zeros((len(names), 0), np.uint32)
        empty = cls(
            names, nothing, np.array(ignored, np.uint32), np.zeros((int(has_prices), 0), "f4")
        )
        return empty.with_items(len(contents), np.arange(len(contents)), contents).refit(
            data, fitting
        )

    def refit(self, data: TrainingData, fitting: Fitting) -> Self:
        """Only the `favourites` depend on feedback."""
        rows, items = self.codes.nonzero()
        values, votes = Vocabulary.of(self.codes[rows, items]), data.strengths().sum(axis=0)
        merits = np.log(2 + votes.clip(min=0)).astype(np.float32)
        cells = values.positions(self.codes[rows, items]), items
        table = csr_array((base.scaled(merits)[items], cells), (len(values), len(data.items)))
        commonness = np.log1p(np.bincount(cells[0], votes.clip(min=0)[items], len(values))) / 5
        favourites = strongest(table, FAVOURITES)
        return replace(
            self, values=values, favourites=favourites, commonness=commonness.astype("f4")
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the attributes that it reads."""
        return *self.names, *["price"] * len(self.prices)

    def with_items(self, size: int, items: Positions, contents: Sequence[ItemContent]) -> Self:
        if not len(items):
            return self
        room = (0, 0), (0, size - self.codes.shape[1])
        codes, prices = np.pad(self.codes, room), np.pad(self.prices, room)
        for row, name in zip(codes, self.names, strict=True):
            found = np.array([_code(name, each.attributes.get(name)) for each in contents])
            row[items] = found * ~np.isin(found, self.ignored)
        # In cents, so that only a missing price has the log 0.
        prices[:, items] = np.log1p([100 * content.price for content in contents])
        return replace(self, codes=codes, prices=prices)

    def priors(self, kind: str) -> Priors:
        names = [*self.names, *["a like price"] * len(self.prices)]
        shared = {f"{name}, {span}": 0.5 * (span == "long") for name in names for span in _SPANS}
        return shared | {f"{name}, if it is common": 0.0 for name in self.names}

    def advise(self, context: Context) -> Advice | None:
        own, shares = context.leads.items, context.shares(*_SPANS)
        if not len(own):
            return None
        rows = self.values.positions(self.codes[:, own])
        found = sum_rows(
            self.favourites, rows.ravel(), (shares.sum(0) * (rows >= 0)).reshape(1, -1)
        )

        def signals(items: Positions) -> Floats:
            shared = np.sqrt(shares @ self.likeness(own, items))
            places = self.values.positions(self.codes[:, items])
            common = self.commonness[places] * (places >= 0)
            return np.concatenate([*shared, common * shared[: len(common), _SPANS.index("latest")]])

        return Advice(signals, [Sparse(found.items, base.scaled(found.values[0]))])

    def causes(self, context: Context, items: Positions) -> Positions:
        own, weights = context.leads.over("long")
        return base.strongest_causes(self.likeness(own, items).sum(axis=0) * weights.T, own)

    def likeness(self, own: Positions, items: Positions) -> Floats:
        """Attributes × own × items, from 0 to 1. An item is not compared with itself."""
        codes, prices = self.codes[:, own, None], self.prices[:, own, None]
        same = (codes == self.codes[:, None, items]) & (codes > 0)
        others = self.prices[:, None, items]
        # It falls to 0 where one price is about 1.6 times the other.
        near = (1 - 2 * np.abs(prices - others)).clip(min=0) * (prices > 0) * (others > 0)
        likeness = np.concatenate([same, near], dtype=np.float32)
        likeness *= own[:, None] != items
        return likeness

    def to_arrays(self) -> StoredArrays:
        arrays = {"codes": self.codes, "ignored": self.ignored, "prices": self.prices}
        arrays |= {"names": pack_json(self.names), "values": self.values.pks}
        arrays |= {"commonness": self.commonness}
        return arrays | pack_table("favourites", self.favourites)

    @classmethod
    def from_arrays(cls, arrays: StoredArrays) -> Self:
        return cls(
            unpack_json(arrays["names"]),
            arrays["codes"],
            arrays["ignored"],
            arrays["prices"],
            Vocabulary(arrays["values"]),
            unpack_table("favourites", arrays),
            arrays["commonness"],
        )


def _code(name: str, value: str | None) -> int:
    return zlib.crc32(f"{name}={value}".encode()) if value else 0
