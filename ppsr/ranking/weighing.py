"""Puts the questions of one kind through the pipeline, to fit a ranker and judge the sources."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ppsr.arrays import Floats, Mask, Positions
from ppsr.item_models import distinct
from ppsr.ranking import learning
from ppsr.ranking.context import SESSION, Context
from ppsr.ranking.learning import Sample
from ppsr.ranking.model import Model
from ppsr.ranking.pipeline import CANDIDATES, Blend
from ppsr.ranking.questions import Question
from ppsr.ranking.ranker import Ranker, Signal
from ppsr.ranking.sources.base import Source
from ppsr.ranking.sources.further import Further
from ppsr.ranking.sources.sequence import SequenceNetwork

# Random items join the candidates, so that a ranker also learns what is wrong with the others.
RANDOM_ITEMS = 16
ROOM = CANDIDATES + 2 * RANDOM_ITEMS
# More questions than have so many answers among their candidates teach little more. A visitor's
# are quicker to put, and beside the training of a network all cost little.
ENOUGH_ANSWERED, ENOUGH_OF_VISITORS, ENOUGH_BESIDE_A_NETWORK = 2000, 2500, 5000
# Fewer answered questions cannot show that a source is of little use.
AMPLE_QUESTIONS = 400
# A firmness under which a weight does not move.
_FIXED = 1e9

# A question, and a model that has not seen its answers.
Asked = tuple[Model, Question]


class _Row(NamedTuple):
    """One question's candidates."""

    # Which of all the signals these are, and signals × candidates.
    columns: Positions
    signals: Floats
    is_answer: Mask
    facts: Floats
    wanted: int


@dataclass(frozen=True)
class Evidence:
    """What the questions of one kind show.

    Attributes:
        is_answered: For each question that was put, whether a candidate is an answer to it.
        sample: Of those alone, and without any signal that was always 0.
        prior: Like `firmness`, for each of `signals`.
    """

    is_answered: Mask
    sample: Sample
    signals: Sequence[Signal]
    prior: Floats
    firmness: Floats

    @classmethod
    def gather(cls, kind: str, asked: Sequence[Asked], further: Further, seed: int) -> Self:
        """It puts the questions in their order, until enough are answered."""
        rng, layout = np.random.default_rng(seed), _Layout(kind)
        is_answered, rows = [], []
        enough = ENOUGH_OF_VISITORS if kind == SESSION else ENOUGH_ANSWERED
        for model, question in asked:
            blend = Blend(model, Context(question.taste, model.has_times), further)
            items = blend.candidates(question.passes, 1)
            others = rng.integers(model.size, size=RANDOM_ITEMS)
            items = distinct(np.append(items, others[question.passes(others)]))
            items = rng.permutation(items)[:ROOM]
            is_answer = (items[:, None] == question.answers).any(axis=1)
            is_answered.append(is_answer.any())
            if is_answered[-1]:
                signals = np.concatenate(list(blend.signals(items).values()), dtype=np.float32)
                facts = blend.context.facts
                rows.append(_Row(layout.columns(blend), signals, is_answer, facts, question.wanted))
            has_network = model.source(SequenceNetwork) is not None
            if len(rows) >= (ENOUGH_BESIDE_A_NETWORK if has_network else enough):
                break
        sample, used = _stacked(rows, len(layout.priors))
        names = list(layout.priors)
        prior, firmness = np.reshape(list(layout.priors.values()), (-1, 2))[used].T
        return cls(np.array(is_answered), sample, [names[n] for n in used], prior, firmness)

    @property
    def sources(self) -> list[str]:
        """Those that had anything to say."""
        return list(dict.fromkeys(source for source, _ in self.signals))

    def ranker(self, seed: int, without: Collection[str] = ()) -> Ranker:
        """The one for this kind of question, which does not consult the sources `without`."""
        if not self.signals:
            return Ranker(without=tuple(without))
        (kept,) = np.nonzero(~self._columns_of(*without))
        sample = self.sample._replace(signals=self.sample.signals.take(kept, axis=2))
        weights = self._regressed_without(*without)[kept]
        weights = learning.among_leaders(sample, weights, self.firmness[kept])
        ranker = learning.fit_ranker(
            sample, [self.signals[n] for n in kept.tolist()], weights, seed
        )
        return ranker.leaving_out(without)

    @property
    def is_ample(self) -> bool:
        """Whether there are so many questions that a source's lack of use says something."""
        return len(self.sample.wanted) >= AMPLE_QUESTIONS

    def of_little_use(self, sources: Mapping[str, type[Source]]) -> list[str]:
        """Those of the sources that add too little to the rest of them.

        They go one at a time, the weakest first, since two may each make the other look useless.
        Any source that is not given has no say, so a list can also do without it.
        """
        bars = {}
        for name, source in sources.items():
            may_go = source.is_optional or (source.least_gain and self.is_ample)
            if may_go and name in self.sources:
                bars[name] = self._bar(source)
        if not bars:
            return []
        others = [name for name in self.sources if name not in sources]
        weights = self._regressed_without(*others)
        fall = learning.cost_of_leaving_out(self.sample, weights, *self._prior_without(*others))
        gone: list[str] = []
        while bars:
            so_far = fall(self._columns_of(*gone))
            margins = {
                name: fall(self._columns_of(*gone, name)) - so_far - bar
                for name, bar in bars.items()
            }
            weakest = min(margins, key=margins.__getitem__)
            if margins[weakest] > 0:
                break
            gone.append(weakest)
            del bars[weakest]
        return gone

    def _bar(self, source: type[Source]) -> float:
        """What it must add to the log-likelihood. By chance alone, each signal adds about ½."""
        signals = np.count_nonzero(self._columns_of(source.name))
        for_its_time = source.least_gain * len(self.sample.wanted)
        if source.is_optional:
            # A useless source gets this far about one time in a hundred.
            return float(max(2.5 + signals, for_its_time))
        return float(signals / 2 + for_its_time)

    @cached_property
    def _calibrated(self) -> Floats:
        return learning.calibrated(self.sample, self.prior)

    @cached_property
    def _regressed(self) -> Floats:
        return learning.regress(self.sample, self._calibrated, self.firmness)

    def _regressed_without(self, *sources: str) -> Floats:
        if not sources:
            return self._regressed
        guess = self._regressed * ~self._columns_of(*sources)
        return learning.regress(self.sample, *self._prior_without(*sources), guess=guess)

    def _prior_without(self, *sources: str) -> tuple[Floats, Floats]:
        """With the firmness that holds those sources' weights at 0."""
        is_kept = ~self._columns_of(*sources)
        return self._calibrated * is_kept, np.where(is_kept, self.firmness, _FIXED)

    def marks(self, left_out: Sequence[str]) -> Floats:
        """Each question's NDCG: a row for all sources, and one without each of those named.

        The weights for a question are fitted on the other half, and fitted again without the
        source. A source's candidates stay, so that if anything it seems to be worth too little.
        """
        marks = np.zeros((1 + len(left_out), len(self.is_answered)))
        (answered,) = self.is_answered.nonzero()
        is_even = np.arange(len(answered)) % 2 == 0
        for is_judged in (is_even, ~is_even) if self.signals else ():
            judged, taught = self.sample.rows(is_judged), self.sample.rows(~is_judged)
            prior = learning.calibrated(taught, self.prior)
            weights = learning.regress(taught, prior, self.firmness)
            weights = learning.among_leaders(taught, weights, self.firmness)
            for row, is_own in enumerate([self._columns_of(), *map(self._columns_of, left_out)]):
                start, firmness = weights * ~is_own, np.where(is_own, _FIXED, self.firmness)
                refitted = learning.among_leaders(taught, start, firmness)
                marks[row, answered[is_judged]] = judged.marks(refitted * ~is_own)
        return marks

    def _columns_of(self, *sources: str) -> Mask:
        return np.array([source in sources for source, _ in self.signals], bool)


class _Layout:
    """Gives each signal a column. The models of two folds may not have the same signals."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        # In the order of the columns: each signal's prior, and how firmly it is held to that.
        self.priors: dict[Signal, tuple[float, float]] = {}
        self._known: dict[tuple[Model, tuple[str, ...]], Positions] = {}

    def columns(self, blend: Blend) -> Positions:
        """Of the signals that the blend gives, in their order."""
        key = blend.model, tuple(blend.advice)
        if key not in self._known:
            given = {
                (name, signal): (prior, blend.sources[name].firmness)
                for name in blend.advice
                for signal, prior in blend.sources[name].priors(self.kind).items()
            }
            self.priors |= given
            self._known[key] = np.array([list(self.priors).index(signal) for signal in given])
        return self._known[key]


def _stacked(rows: Sequence[_Row], width: int) -> tuple[Sample, Positions]:
    """Also gives the columns that it has, which are those that are not all 0."""
    is_used = np.zeros(width, bool)
    for row in rows:
        is_used[row.columns] |= row.signals.any(axis=1)
    places = is_used.cumsum() - 1
    sample = Sample(
        np.zeros((len(rows), ROOM, np.count_nonzero(is_used)), np.float32),
        np.array([row.facts for row in rows]),
        np.zeros((len(rows), ROOM), bool),
        np.zeros((len(rows), ROOM), bool),
        np.array([row.wanted for row in rows], int),
    )
    for number, row in enumerate(rows):
        kept, count = is_used[row.columns], len(row.is_answer)
        sample.signals[number, :count, places[row.columns[kept]]] = row.signals[kept]
        sample.is_real[number, :count], sample.is_answer[number, :count] = True, row.is_answer
    return sample, np.flatnonzero(is_used)
