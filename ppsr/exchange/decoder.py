"""From a target's sketch to a score for each item: the chance that the target likes it.

A score has three parts. The first is the item's popularity in the panel. The second regresses the
members' likes on their own rows, and reads the sketch as the circle's mean row: that estimates
equation 17, and needs no exchange. The third is learnt by ridge regression from *examples*, users
whose sketch and likes are both known.
"""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, PrimaryKeys
from ppsr.exchange.epoch import member_preferences
from ppsr.exchange.terms import SKETCH_LENGTH, Method
from ppsr.exchange.weights import weights_by_rank
from ppsr.feedback import Opinions

# Only so many of the most liked items are scored, and a list holds the best of them.
MOST_ITEMS = 20_000
SOCIAL_LIST_LENGTH = 100
# The most that one example's like can add to any score. Without the cap, a provider could give one
# member's sketch an axis of its own, and read their likes off it.
LARGEST_LEVERAGE = 0.05
FEWEST_EXAMPLES = 50
# Added to the variance of the rows' axes, which is at most 256² ÷ 32 on average.
_ROW_RIDGE = 130.0
# Tastes do not simply add up, so the products of the strongest axes are features too.
_PAIRS, _PAIR_SCALE = np.triu_indices(8), 0.4
# An example is cut to this many times the typical length.
_LONGEST_EXAMPLE = 3.0
# The ridge is chosen from these, on so many examples and items, by leaving one example out.
_RIDGES = (0.5, 2.0, 8.0, 32.0, 128.0)
_JUDGED_EXAMPLES, _JUDGED_ITEMS = 5000, 200
# What a hit is worth at each place of an example's list.
_GAINS = np.linspace(1, 0.05, 20)
_FEATURES = 1 + SKETCH_LENGTH + len(_PAIRS[0])


@dataclass(frozen=True)
class PanelLikes:
    """Which of the items that a decoder scores each linked user likes."""

    items: PrimaryKeys
    # A row for each social id, and an empty one last.
    matrix: csr_array
    rows: Mapping[str, int]

    @classmethod
    def from_opinions(cls, opinions: Opinions, social_ids: Mapping[int, str]) -> Self:
        """`social_ids` is by the user's primary key."""
        members, items, likes = member_preferences(opinions, social_ids, largest=1)
        columns = np.sort(np.argsort(-likes.sum(axis=0), kind="stable")[:MOST_ITEMS])
        matrix = csr_array(likes[:, columns], dtype=float)
        matrix.resize(len(members) + 1, len(columns))
        return cls(items.pks[columns], matrix, {member: row for row, member in enumerate(members)})

    def of(self, social_ids: Iterable[str]) -> csr_array:
        """A row for each id, with 1 for a like."""
        return self.matrix[np.array([self.rows.get(each, -1) for each in social_ids], np.intp)]

    def has_any(self, social_id: str) -> bool:
        """Whether that user likes any of the items."""
        row = self.rows.get(social_id)
        return row is not None and bool(self.matrix.indptr[row + 1] > self.matrix.indptr[row])


@dataclass(frozen=True, eq=False)
class Decoder:
    """It holds sums over many users, and nobody's own sketch or likes."""

    items: PrimaryKeys
    # The mean sketch, and the map from there onto the principal axes, each shrunk by its noise.
    centre: Floats
    axes: Floats
    # Turns features into ones whose squared length is their leverage.
    whitening: Floats
    # A column for each item, and a row for 1, each entry of a sketch, and each whitened feature.
    coefficients: Floats
    largest_leverage: float = LARGEST_LEVERAGE

    def scores(self, sketches: Integers, own_likes: csr_array | None = None) -> Floats:
        """Sketches × items. Give an example's `own_likes` to score it as if it were none."""
        whitened = self._whitened(sketches)
        inputs = np.column_stack([np.ones(len(sketches)), sketches, whitened])
        scores: Floats = inputs.astype(np.float32) @ self.coefficients
        if own_likes is not None:
            rows, columns = own_likes.nonzero()
            scores[rows, columns] -= (whitened**2).sum(axis=1)[rows]
        return scores

    def lists(self, sketches: Integers, own_likes: csr_array | None = None) -> PrimaryKeys:
        """For each sketch, the best items, best first."""
        costs = -self.scores(sketches, own_likes)
        if not (length := min(SOCIAL_LIST_LENGTH, len(self.items))):
            return np.zeros(costs.shape, np.int64)
        best = np.argpartition(costs, length - 1)[:, :length]
        order = np.take_along_axis(costs, best, axis=1).argsort(kind="stable")
        return self.items[np.take_along_axis(best, order, axis=1)]

    @classmethod
    def from_rows(cls, items: PrimaryKeys, rows: Integers, likes: csr_array) -> Self:
        """The first two parts, from members × 32 and members × items."""
        count = max(len(rows), 1)
        total_weight = max(int(weights_by_rank(Method.STORED_ROWS)[: count - 1].sum()), 1)
        mean = rows.sum(axis=0) / count
        centred = rows - mean
        covariance = centred.T @ centred / count + _ROW_RIDGE * np.eye(SKETCH_LENGTH)
        slopes = np.linalg.solve(covariance, (likes.T @ centred).T / count)
        intercepts = likes.sum(axis=0) / count - mean @ slopes
        unlearnt = np.zeros((_FEATURES, len(items)))
        return cls(
            items,
            centre=total_weight * mean,
            axes=np.zeros((SKETCH_LENGTH, SKETCH_LENGTH)),
            whitening=np.zeros((_FEATURES, _FEATURES)),
            coefficients=np.vstack([intercepts, slopes / total_weight, unlearnt], dtype=np.float32),
        )

    def learn(
        self,
        sketches: Integers,
        likes: csr_array,
        noise_variance: float,
        largest_leverage: float = LARGEST_LEVERAGE,
    ) -> Self:
        """What `from_rows` gave, with the third part, from examples × 32 and examples × items.

        The second part is dropped if the examples are predicted better without it.
        """
        if len(sketches) < FEWEST_EXAMPLES:
            return self
        centre = sketches.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(sketches.T, bias=True))
        variances, axes = variances[::-1].clip(min=noise_variance), axes[:, ::-1]
        signal = 1 - noise_variance / variances
        axes = axes * signal / (np.sqrt(variances @ signal**2) or 1)
        placed = replace(self, centre=centre, axes=axes, largest_leverage=largest_leverage)
        features = placed._features(sketches)
        spreads, directions = np.linalg.eigh(features.T @ features)

        inputs = np.column_stack([np.ones(len(sketches)), sketches])
        with_rows = self.coefficients[: inputs.shape[1]]
        popularity = np.zeros_like(with_rows)
        popularity[0] = np.append(1, self.centre) @ with_rows
        judged = np.argsort(-popularity[0])[:_JUDGED_ITEMS]
        truth = likes[:, judged]
        answers = truth[:_JUDGED_EXAMPLES].toarray()

        def left_out_gain(choice: tuple[Self, Floats]) -> float:
            whitened, base = choice[0]._whitened(sketches), choice[1][:, judged]
            learnt = (truth.T @ whitened).T - whitened.T @ inputs @ base
            whitened, some = whitened[: len(answers)], inputs[: len(answers)]
            own = (whitened**2).sum(axis=1, keepdims=True) * answers
            best = np.argsort(own - some @ base - whitened @ learnt)[:, : len(_GAINS)]
            return float(np.sum(np.take_along_axis(answers, best, 1) @ _GAINS[: best.shape[1]]))

        ridged = [replace(placed, whitening=directions / np.sqrt(spreads + r)) for r in _RIDGES]
        choices = [(each, base) for each in ridged for base in (with_rows, popularity)]
        chosen, base = max(choices, key=left_out_gain)
        whitened = chosen._whitened(sketches)
        learnt = (likes.T @ whitened).T - whitened.T @ inputs @ base
        return replace(chosen, coefficients=np.vstack([base, learnt], dtype=np.float32))

    def to_bytes(self) -> bytes:
        """The arrays, as NumPy saves them."""
        file = io.BytesIO()
        np.savez(file, **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes | memoryview) -> Self:
        """Reads what `to_bytes` wrote."""
        return cls(**np.load(io.BytesIO(saved)))

    def _features(self, sketches: Integers) -> Floats:
        along = _clipped((sketches - self.centre) @ self.axes, _LONGEST_EXAMPLE)
        products = _PAIR_SCALE * along[:, _PAIRS[0]] * along[:, _PAIRS[1]]
        return np.column_stack([np.ones(len(along)), along, products])

    def _whitened(self, sketches: Integers) -> Floats:
        return _clipped(self._features(sketches) @ self.whitening, self.largest_leverage**0.5)


def _clipped(vectors: Floats, longest: float) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors * longest / lengths.clip(min=longest))
