"""From a target's sketch to a score for each item: the chance that the target likes it.

A score has three parts. The first is the item's popularity in the panel. The second regresses what
the members' groups like on their rows, and reads the sketch as the circle's mean row: that
estimates equation 17, and needs no exchange. The third is learnt by ridge regression from
*examples*, users who have both a sketch and a group.

Each part is a weighted sum of the groups' shares. A provider's sketches can choose the weights,
but can show it nothing that is not in those shares.
"""

import io
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import diags_array

from ppsr.arrays import Floats, Integers, Positions, PrimaryKeys
from ppsr.exchange.groups import membership
from ppsr.exchange.likes import Likes
from ppsr.exchange.shares import NO_GROUP, GroupShares
from ppsr.exchange.terms import SKETCH_LENGTH, Method
from ppsr.exchange.weights import weights_by_rank

SOCIAL_LIST_LENGTH = 100
FEWEST_EXAMPLES = 50
# Added to the variance of the rows' axes, which is at most 256² ÷ 32 on average.
_ROW_RIDGE = 130.0
# Tastes do not simply add up, so the products of the strongest axes are features too.
_PAIRS, _PAIR_SCALE = np.triu_indices(12), 0.4
# An example is cut to this many times the typical length.
_LONGEST_EXAMPLE = 3.0
# A group's shares are the mean of its members' likes, so they go with the mean of their sketches
# better than with any one. An example keeps this much of its distance from that mean.
_OWN_PART = 0.5
# The ridge is chosen from these, on so many examples and items, by leaving one example out.
_RIDGES = (0.125, 0.5, 2.0, 8.0, 32.0, 128.0)
_JUDGED_EXAMPLES, _JUDGED_ITEMS = 5000, 200
_MOST_EXAMPLES = 100_000
# Each takes a row of scores for every item that the decoder knows.
SKETCHES_AT_ONCE = 500
_LINEAR_INPUTS = 1 + SKETCH_LENGTH
_FEATURES = _LINEAR_INPUTS + len(_PAIRS[0])


@dataclass(frozen=True, eq=False)
class Decoder:
    """It holds sums over groups, and nobody's own sketch or likes."""

    items: PrimaryKeys
    # The mean sketch, and the map from there onto the principal axes, each shrunk by its noise.
    centre: Floats
    axes: Floats
    # Inputs × items.
    coefficients: Floats

    def scores(self, sketches: Integers) -> Floats:
        """Sketches × items."""
        inputs = _inputs(sketches, self.centre, self.axes)
        return np.asarray(inputs.astype(np.float32) @ self.coefficients)

    def lists(self, sketches: Integers) -> PrimaryKeys:
        """For each sketch, the best items, best first."""
        return self.items[_best(self.scores(sketches))]

    def to_bytes(self) -> bytes:
        """The arrays, as NumPy saves them."""
        file = io.BytesIO()
        np.savez(file, **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes | memoryview) -> Self:
        """Reads what `to_bytes` wrote."""
        return cls(**np.load(io.BytesIO(saved)))


@dataclass(frozen=True, eq=False)
class Fit:
    """The weight that a sketch gives to each group. With the groups' shares, that is a decoder."""

    shares: GroupShares
    centre: Floats
    axes: Floats
    # Inputs × groups.
    weights: Floats
    # By user: the weight that their sketch gives to their group because they were an example.
    leverages: Floats

    @classmethod
    def from_rows(cls, shares: GroupShares, users: PrimaryKeys, rows: Integers) -> Self:
        """The first two parts, from the panel's members and their rows."""
        groups = shares.groups_of(users)
        neighbours = max(len(rows) - 1, 1)
        total_weight = int(weights_by_rank(Method.STORED_ROWS)[:neighbours].sum())
        rows, groups = rows[groups != NO_GROUP], groups[groups != NO_GROUP]
        members, count = membership(groups, len(shares.sizes)), max(len(rows), 1)
        mean = rows.sum(axis=0) / count
        centred = rows - mean
        covariance = centred.T @ centred / count + _ROW_RIDGE * np.eye(SKETCH_LENGTH)
        slopes = np.linalg.solve(covariance, (members @ centred).T / count)
        # All users together count as one more member, in case no member likes anything.
        popularity = (members.sum(axis=1) + shares.sizes / shares.sizes.sum()) / (len(rows) + 1)
        unlearnt = np.zeros((_FEATURES, len(shares.sizes)))
        return cls(
            shares,
            centre=total_weight * mean,
            axes=np.zeros((SKETCH_LENGTH, SKETCH_LENGTH)),
            weights=np.vstack([popularity - mean @ slopes, slopes / total_weight, unlearnt]),
            leverages=np.zeros(len(shares.users)),
        )

    def learn(self, users: PrimaryKeys, sketches: Integers, noise_variance: float) -> Self:
        """What `from_rows` gave, with the third part, from some users and their sketches."""
        positions = self.shares.users.positions(users)
        (examples,) = np.nonzero(positions >= 0)
        if len(examples) < FEWEST_EXAMPLES:
            return self
        examples = np.random.default_rng(0).permutation(examples)[:_MOST_EXAMPLES]
        sketches, positions = sketches[examples], positions[examples]
        groups = self.shares.numbers[positions]
        centre, axes = sketches.mean(axis=0), _principal_axes(sketches, noise_variance)
        inputs = _inputs(sketches, centre, axes)
        ridge, base = self._choose(inputs[:_JUDGED_EXAMPLES], groups[:_JUDGED_EXAMPLES])
        members = membership(groups, len(self.shares.sizes))
        group_means = (members @ inputs)[groups] / members.sum(axis=1)[groups, None]
        drawn_in = group_means + _OWN_PART * (inputs - group_means)
        linear, features = np.hsplit(drawn_in, [_LINEAR_INPUTS])
        solved = _solve(features, ridge)
        weights = np.vstack([base, (members @ solved).T - solved.T @ linear @ base])
        leverages = np.zeros_like(self.leverages)
        leverages[positions] = (inputs[:, _LINEAR_INPUTS:] * solved).sum(axis=1)
        return replace(self, centre=centre, axes=axes, weights=weights, leverages=leverages)

    @cached_property
    def decoder(self) -> Decoder:
        """For the sketches that are still to come."""
        coefficients = self.shares.weighted(self.weights).astype(np.float32)
        return Decoder(self.shares.items, self.centre, self.axes, coefficients)

    def lists(self, users: PrimaryKeys, sketches: Integers, likes: Likes) -> PrimaryKeys:
        """The best items for these users, without what each added as an example and as a liker.

        That part would make their lists look better to a training than a newcomer's are.
        """
        positions = self.shares.users.positions(users)
        cuts = range(SKETCHES_AT_ONCE, len(users), SKETCHES_AT_ONCE)
        batches = zip(np.split(positions, cuts), np.split(sketches, cuts), strict=True)
        best = [_best(self._scores_without_own_part(*batch, likes)) for batch in batches]
        return self.shares.items[np.concatenate(best)]

    def _scores_without_own_part(
        self, positions: Positions, sketches: Integers, likes: Likes
    ) -> Floats:
        shares, groups = self.shares, self.shares.numbers[positions]
        inputs = _inputs(sketches, self.centre, self.axes)
        # One who is in no group has added nothing.
        as_example = self.leverages[positions] * (positions >= 0)
        own_group = (inputs * self.weights.T[groups]).sum(axis=1) * (positions >= 0)
        as_liker = (own_group - as_example) / shares.sizes[groups]
        shown_likes = likes.matrix[positions].multiply(shares.shown[groups].sign())
        own = diags_array(as_example) @ shares.excess[groups] + diags_array(as_liker) @ shown_likes
        scores = self.decoder.scores(sketches)
        scores -= np.outer(as_example.astype(np.float32), shares.elsewhere.astype(np.float32))
        scores -= own.astype(np.float32).toarray()
        return scores

    def _choose(self, inputs: Floats, groups: Positions) -> tuple[float, Floats]:
        """The ridge, and whether to keep the second part, by leaving one example out."""
        with_rows = self.weights[:_LINEAR_INPUTS]
        popularity = np.zeros_like(with_rows)
        popularity[0] = np.append(1, self.centre) @ with_rows
        judged = self.shares.of_most_liked(_JUDGED_ITEMS)
        linear, features = np.hsplit(inputs, [_LINEAR_INPUTS])
        choices = []
        for base in (with_rows, popularity):
            left = judged.table(groups) - linear @ judged.weighted(base)
            for ridge in _RIDGES:
                solved = _solve(features, ridge)
                misses = left - features @ (solved.T @ left)
                leverages = (features * solved).sum(axis=1, keepdims=True)
                choices.append((np.sum((misses / (1 - leverages)) ** 2), ridge, base))
        _, ridge, base = min(choices, key=lambda choice: choice[0])
        return ridge, base


def _principal_axes(sketches: Integers, noise_variance: float) -> Floats:
    variances, axes = np.linalg.eigh(np.cov(sketches.T, bias=True))
    variances, axes = variances[::-1].clip(min=noise_variance), axes[:, ::-1]
    signal = 1 - noise_variance / variances
    return np.asarray(axes * signal / (np.sqrt(variances @ signal**2) or 1))


def _inputs(sketches: Integers, centre: Floats, axes: Floats) -> Floats:
    """For each sketch: 1 and its entries for the first two parts, then the third's features."""
    along = (sketches - centre) @ axes
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    along *= _LONGEST_EXAMPLE / lengths.clip(min=_LONGEST_EXAMPLE)
    products = _PAIR_SCALE * along[:, _PAIRS[0]] * along[:, _PAIRS[1]]
    ones = np.ones(len(sketches))
    return np.column_stack([ones, sketches, ones, along, products])


def _solve(features: Floats, ridge: float) -> Floats:
    """Examples × features: what each example's answer adds to each coefficient."""
    covariance = features.T @ features + ridge * np.eye(features.shape[1])
    return np.asarray(features @ np.linalg.inv(covariance))


def _best(scores: Floats) -> Positions:
    if not (length := min(SOCIAL_LIST_LENGTH, scores.shape[1])):
        return np.zeros(scores.shape, np.intp)
    best = np.argpartition(-scores, length - 1)[:, :length]
    order = (-np.take_along_axis(scores, best, axis=1)).argsort(kind="stable")
    return np.take_along_axis(best, order, axis=1)
