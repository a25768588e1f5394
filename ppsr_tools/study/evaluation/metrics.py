"""The quality of ranked lists, each drawn from the whole catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.ranking.context import Context
from ppsr.ranking.model import Model
from ppsr.ranking.pipeline import Blend
from ppsr.ranking.questions import Question
from ppsr.ranking.scores import top
from ppsr.ranking.sources.further import NO_FURTHER, Further, Scorer

LIST_LENGTHS = (3, 4, 5, 6, 7, 8, 9, 10, 20, 50)
# The head is the most liked items, down to those that together have this share of the likes.
HEAD_SHARE = 1 / 3
NO_ITEM = -1

# For a question and a length, a list.
Method = Callable[[Question, int], Positions]


def served(model: Model, further: Further = NO_FURTHER) -> Method:
    """The lists that this model would serve."""

    def method(question: Question, n: int) -> Positions:
        context = Context(question.taste, model.has_times)
        return Blend(model, context, further).best(question.passes, n)

    return method


def by_scores(scorer: Scorer) -> Method:
    """The lists of something that gives every item a score."""

    def method(question: Question, n: int) -> Positions:
        scores = scorer(question.taste)
        (passing,) = question.passes(np.arange(len(scores))).nonzero()
        return passing[top(scores[passing], n)]

    return method


def long_tail(likes: Integers) -> Mask:
    """Marks the items outside the head, given each item's number of likes."""
    order = np.argsort(-likes, kind="stable")
    ahead = np.cumsum(likes[order]) - likes[order]
    tail = np.ones(len(likes), bool)
    tail[order[ahead < HEAD_SHARE * likes.sum()]] = False
    return tail


@dataclass(frozen=True)
class Lists:
    """One method's answers. Each measure but coverage gives a value for every question."""

    # Questions × places.
    items: Positions
    hits: Mask
    # How many items each user goes on to like.
    wanted: Integers

    @classmethod
    def of(cls, method: Method, questions: Sequence[Question]) -> Self:
        items = np.full((len(questions), LIST_LENGTHS[-1]), NO_ITEM)
        hits = np.zeros(items.shape, bool)
        for row, question in enumerate(questions):
            listed = method(question, LIST_LENGTHS[-1])
            items[row, : len(listed)] = listed
            hits[row] = np.isin(items[row], question.answers)
        return cls(items, hits, np.array([question.wanted for question in questions]))

    def precision(self, n: int) -> Floats:
        return np.asarray(self.hits[:, :n].sum(axis=1) / n)

    def recall(self, n: int) -> Floats:
        return np.asarray(self.hits[:, :n].sum(axis=1) / self.wanted)

    def f1(self, n: int) -> Floats:
        return np.asarray(2 * self.hits[:, :n].sum(axis=1) / (n + self.wanted))

    def ndcg(self, n: int) -> Floats:
        gains = 1 / np.log2(np.arange(n) + 2)
        return np.asarray(self.hits[:, :n] @ gains / gains.cumsum()[np.minimum(self.wanted, n) - 1])

    def long_tail_precision(self, n: int, tail: Mask) -> Floats:
        """The share of the places that hold a liked item from the tail."""
        return np.asarray((self.hits & tail[self.items])[:, :n].sum(axis=1) / n)

    def coverage(self, n: int, catalogue: int) -> float:
        """The share of the catalogue that is in somebody's list."""
        return len(np.setdiff1d(self.items[:, :n], NO_ITEM)) / catalogue
