"""A training: fit the sources on part of the data, weigh them on the rest, and fit them on all."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from ppsr.clustering.views import ClusteringConfig
from ppsr.exchange.terms import Method
from ppsr.feedback import Opinions
from ppsr.ranking import questions
from ppsr.ranking.baselines import baseline_marks
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.context import STAND_INS, TIMED_KINDS, UNTIMED_KINDS, Context
from ppsr.ranking.data import TrainingData
from ppsr.ranking.model import SOURCES, Model, can_be_validated
from ppsr.ranking.questions import HeldOut, split_into_folds
from ppsr.ranking.ranker import Ranker
from ppsr.ranking.sources.base import Fitting
from ppsr.ranking.sources.further import NO_FURTHER, Further
from ppsr.ranking.sources.together import fit_bought_together
from ppsr.ranking.weighing import Asked, Evidence
from ppsr.ranking.worth import Worth

# Folds are added until they hold out the first number of users. None holds out over the second.
ENOUGH_USERS, MOST_USERS = 600, 1000
# A direct exchange is costly, so a training has one for every so many panel members, up to a limit.
MEMBERS_PER_DIRECT_EXCHANGE, MOST_DIRECT_EXCHANGES = 10, 250

Progress = Callable[[float], None]


def fit_sources(data: TrainingData, fitting: Fitting, names: Collection[str] = SOURCES) -> Model:
    """A model of those sources that have something to learn from. It goes by their priors."""
    fitted = (source.fit(data, fitting) for name, source in SOURCES.items() if name in names)
    return Model([each for each in fitted if each], {}, data.has_times, len(data.items))


def _for_validation(seed: int) -> Fitting:
    """Which cluster an item is in barely changes its neighbours, and is slow to find."""
    return Fitting(ClusteringConfig(clusters=1, seed=seed), will_serve=False)


class Fold(NamedTuple):
    model: Model
    held_out: HeldOut


def fit_folds(data: TrainingData, seed: int, names: Collection[str] = SOURCES) -> list[Fold]:
    """Splits the users into folds, and fits those sources without each fold."""
    folds, held_out = [], 0
    likers = np.unique(data.opinions.users[data.opinions.likings > 0])
    for users in split_into_folds(likers, seed):
        if len(users) and held_out < ENOUGH_USERS:
            users = users[:MOST_USERS]
            held_out += len(users)
            model = fit_sources(data.without(users.tolist()), _for_validation(seed), names)
            folds.append(Fold(model, HeldOut.of(users, data.opinions, seed)))
    return folds


class Weighed(NamedTuple):
    """The first two are by the kind of question. The marks are fit for JSON."""

    rankers: dict[str, Ranker]
    marks: dict[str, dict[str, float | None]]
    worth: Worth
    # The sources that some kind of question did not find to be of little use.
    useful: set[str]

    @property
    def left_out(self) -> set[str]:
        """The sources that no ranker consults. Some stay in the model, to be asked alone."""
        optional = {name for name, source in SOURCES.items() if source.is_optional}
        return optional.union(*(each.without for each in self.rankers.values())) - self.useful


@dataclass(frozen=True)
class Validation:
    """Questions, each with a model that has not seen its answers. Without times it has `folds`."""

    data: TrainingData
    asked: Sequence[Asked]
    folds: Sequence[Fold]
    seed: int

    @classmethod
    def fit(cls, data: TrainingData, seed: int, *, by_users: bool = False) -> Self:
        """It hides the latest feedback if the times are usable, unless `by_users` is set."""
        if by_users or (timed := questions.with_times(data)) is None:
            folds = fit_folds(data, seed)
            asked = [(model, each) for model, held in folds for each in held.questions(data.items)]
            return cls(data, asked, folds, seed)
        data, cut = timed
        past = data.limited_to(data.actions[data.actions["time"] < cut])
        model = fit_sources(past, _for_validation(seed))
        posed = questions.pose_in_time(data.actions, cut, seed)
        return cls(data, [(model, question) for question in posed], [], seed)

    @property
    def users(self) -> list[int]:
        """The primary keys of the users who are asked."""
        return list({question.user for _, question in self.asked if not question.is_anonymous})

    def by_kind(self, social: Mapping[int, Iterable[int]]) -> dict[str, list[Asked]]:
        """The questions, each with its user's social list and features.

        A kind is left out if its stand-in has far more.
        """
        found: defaultdict[str, list[Asked]] = defaultdict(list)
        for model, question in self.asked:
            known = question.with_user_data(self.data.items, social, self.data.features)
            found[Context(known.taste, model.has_times).kind].append((model, known))
        for kind, (other, *_) in STAND_INS.items():
            if len(found[kind]) < len(found[other]) / 10:
                found[kind] = []
        return {kind: found[kind] for kind in (*TIMED_KINDS, *UNTIMED_KINDS) if found[kind]}

    def weigh(
        self,
        social: Mapping[int, Iterable[int]],
        further: Further = NO_FURTHER,
        progress: Progress = lambda share: None,
    ) -> Weighed:
        """Fits a ranker for each kind of question that was asked."""
        weighed, by_kind = Weighed({}, {}, Worth(), set()), self.by_kind(social)
        for kind, asked in by_kind.items():
            progress(len(weighed.rankers) / len(by_kind))
            # The matrices are small, so a second thread would only spin.
            with threadpool_limits(1, "blas"):
                self._weigh_kind(kind, asked, further, weighed)
        left_out = weighed.left_out
        rankers = {kind: ranker.leaving_out(left_out) for kind, ranker in weighed.rankers.items()}
        return weighed._replace(rankers=rankers)

    def _weigh_kind(
        self, kind: str, asked: list[Asked], further: Further, weighed: Weighed
    ) -> None:
        """Adds to `weighed`."""
        evidence = Evidence.gather(kind, asked, further, self.seed)
        asked = asked[: len(evidence.is_answered)]
        posed = [question for _, question in asked]
        marks, *without_each = evidence.marks(evidence.sources)
        for source, without_it in zip(evidence.sources, without_each, strict=True):
            weighed.worth.add(source, kind, posed, marks, without_it)
        weak = evidence.of_little_use({n: SOURCES[n] for n in SOURCES if can_be_validated(n)})
        weighed.useful.update(set(evidence.sources) - set(weak))
        # A few questions cannot show much, so a cheap source is then judged by the other kinds.
        dropped = [name for name in weak if evidence.is_ample or SOURCES[name].least_gain]
        weighed.rankers[kind] = evidence.ranker(self.seed, without=dropped)
        weighed.marks[kind] = {"questions": len(posed), "ndcg": round(float(marks.mean()), 4)}
        weighed.marks[kind] |= baseline_marks(asked)

    def final_model(self, rankers: Mapping[str, Ranker], fitting: Fitting) -> Model:
        """The sources from all the data, under those rankers."""
        data, sources = self.data, []
        weighed = {source.name: source for model, _ in self.asked[:1] for source in model.sources}
        used = {source for ranker in rankers.values() for source, _ in ranker.weights}
        for name, kind in SOURCES.items():
            if not kind.is_optional or name in used:
                earlier = weighed.get(name)
                sources.append(earlier.refit(data, fitting) if earlier else kind.fit(data, fitting))
        together = fit_bought_together(data.actions, len(data.items))
        fitted = [source for source in sources if source]
        return Model(fitted, rankers, data.has_times, len(data.items), together)


def users_to_exchange(
    opinions: Opinions, linked: Collection[int], config: TrainingConfig, method: Method
) -> list[int]:
    """A uniform sample of the panel, which begins with the users who are held out first.

    The provider sees who is asked about, so the choice must not depend on what anyone likes.
    """
    panel = np.intersect1d(opinions.users, np.array(list(linked), np.int64))
    count = config.exchanges
    if method == Method.DIRECT:
        count = min(count, MOST_DIRECT_EXCHANGES, len(panel) // MEMBERS_PER_DIRECT_EXCHANGE)
    return [int(user) for user in np.concatenate(split_into_folds(panel, config.seed))[:count]]
