"""Building the sources that know time, and weighing them on a split in time.

The weights are fitted on the latest weeks, with sources that were built from what came before.
They are then applied to sources that were built from everything.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import inv
from scipy.sparse import csr_array, vstack

from ppsr.arrays import Floats, Mask, Positions, Records
from ppsr.clustering.matrices import scale_rows, strongest, without_own
from ppsr.clustering.views import ClusteringConfig
from ppsr.feedback import Taste
from ppsr.popularity import HOUR
from ppsr.ranking import fairness, timing
from ppsr.ranking.baselines import baseline_marks
from ppsr.ranking.blends import Further
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.fitting import TrainingData, fit_sources
from ppsr.ranking.model import Model
from ppsr.ranking.scores import top
from ppsr.ranking.softmax import fit_weights, ndcg
from ppsr.ranking.timing import DAY, NEXT, RELATED, TOGETHER, Timing
from ppsr.ranking.validation import Figures, Question

# The weights are fitted on this many days, but on no more than this share of the baskets.
WINDOW_DAYS, WINDOW_SHARE = 28, 0.25
# With less than this, the times are not used. With too few in the window, the window grows.
FEWEST_DAYS, FEWEST_BASKETS, ENOUGH_BASKETS = 7, 400, 300
MOST_QUESTIONS = 1200

# EASE is cubic in the items, so it takes only the most popular.
EASE_ITEMS, EASE_RIDGE = 4000, 200.0
# In days. The first serves unless another does clearly better.
EASE_HALF_LIVES = (45.0, 15.0, 365.0)
# The most entries in a table, and the bounds on those of one item.
TABLE_ENTRIES, FEWEST_PER_ITEM, MOST_PER_ITEM = 3_000_000, 30, 200
# A longer basket is counted in pieces, because its pairs grow as its square.
LONGEST_BASKET = 100
# For an item 1, 2 and 3 places on: how much it counts as following, and as preceding.
STEPS = ((1.0, 0.5), (0.4, 0.25), (0.2, 0.15))


def _is_undated(actions: Records) -> Mask:
    """Rows that came without a timestamp got the time of their arrival, a microsecond apart."""
    times = np.sort(actions["time"])
    is_bulk = (times[20:] - times[:-20] < 1e-3) & (times[20:] % 1 > 0)
    # An app that sends such rows in batches every day tells their times well enough.
    days, rows = np.unique(times[20:][is_bulk] // DAY, return_counts=True)
    usual = np.median(np.unique(times // DAY, return_counts=True)[1]) if len(days) else 0
    is_bulk &= np.isin(times[20:] // DAY, days[rows > min(5 * usual, len(times) / 10)])
    seconds = np.unique(np.floor(times[20:][is_bulk]))
    undated = np.isin(np.floor(actions["time"]), seconds) | (actions["time"] == 0)
    undated &= actions["order"] == 0
    return np.asarray(undated)


def dated(actions: Records) -> Records:
    """The actions with each bulk load made old, so that it neither leads nor makes baskets."""
    undated = _is_undated(actions)
    if undated.sum() > len(actions) / 2:
        return actions[:0]
    if undated.any():
        actions = actions.copy()
        actions["time"][undated] = np.quantile(actions["time"][~undated], 0.25)
        actions["order"][undated] = -1 - np.arange(undated.sum())
        actions = actions[np.lexsort((actions["time"], actions["user"]))]
    return actions


def _backdating(actions: Records) -> Floats:
    """`Timing.backdated`, which does to the votes what `dated` does to the actions."""
    undated = _is_undated(actions)
    hours = np.unique(actions["time"][undated] // HOUR)
    return np.array([hours, np.full(len(hours), np.quantile(actions["time"][~undated], 0.25))])


def find_cut(actions: Records) -> float | None:
    """When the latest weeks begin, or None if the times of these `dated` actions are of no use."""
    baskets = actions[timing.basket_starts(actions) & (actions["order"] >= 0)]
    starts = np.sort(baskets["time"][fairness.few_a_day(baskets)])
    _, per_day = np.unique(starts // DAY, return_counts=True)
    if len(starts) < FEWEST_BASKETS or len(per_day) < FEWEST_DAYS:
        return None
    cut = min(_newest(starts) - WINDOW_DAYS * DAY, starts[-ENOUGH_BASKETS])
    cut = max(cut, starts[int(len(starts) * (1 - WINDOW_SHARE))])
    return float(cut) if per_day.max() < len(starts) / 2 else None


def _newest(times: Floats) -> float:
    """Nearly the latest time, so that a few test rows do not age last year's export."""
    return float(np.quantile(times, 0.995, method="higher"))


def fit_timing(data: TrainingData, half_life: float) -> Timing:
    """The sources, from data that is limited to `dated` actions. It has no weights yet."""
    actions, size = fairness.few_of_each_item(data.actions), len(data.items)
    now = _newest(actions["time"])
    # Pairs are rarer than items, so they are remembered for longer.
    weight = _faded(actions, now, 2 * half_life)
    tables = {
        RELATED: fit_ease(actions, size, half_life),
        TOGETHER: _fit_together(actions, weight, size),
        NEXT: _fit_next(actions, weight, size),
    }
    sources = Timing(now, half_life, np.zeros(0), _fit_repeats(actions, size), tables)
    return sources.with_popularity(data.popularity(), data.items)


def _per_item(size: int) -> int:
    return int(np.clip(TABLE_ENTRIES // size, FEWEST_PER_ITEM, MOST_PER_ITEM))


def _faded(actions: Records, now: float, half_life: float) -> Floats:
    ages = (now - actions["time"]).clip(min=0) / DAY
    faded = actions["strength"].clip(max=1) * 0.5 ** (ages / half_life)
    # The floor keeps products of these clear of subnormal numbers, which are slow.
    return np.asarray(faded.clip(min=1e-6), np.float32)


def fit_ease(actions: Records, size: int, half_life: float) -> csr_array:
    """The strongest weights of each row of EASE, on interests that fade.

    Equation 8 of "Embarrassingly Shallow Autoencoders for Sparse Data" (Steck).
    """
    weight = _faded(actions, _newest(actions["time"]), half_life)
    head = np.sort(
        top(np.bincount(actions["item"], weight, size).astype(float), EASE_ITEMS, above=0)
    )
    users = np.cumsum(np.diff(actions["user"], prepend=-1) != 0) - 1
    interests = csr_array((weight, (users, actions["item"])), shape=(users[-1] + 1, size))
    interests = interests[:, head].minimum(1)
    gram = (interests.T @ interests).toarray()
    gram.flat[:: len(head) + 1] += EASE_RIDGE
    ease = inv(gram, overwrite_a=True, check_finite=False)
    ease /= -ease.diagonal().copy()
    kept = min(MOST_PER_ITEM, len(head))
    rows, columns = np.nonzero((ease > 0) & (ease >= np.partition(ease, -kept)[:, [-kept]]))
    return csr_array((ease[rows, columns], (head[rows], head[columns])), shape=(size, size))


def _fit_together(actions: Records, weight: Floats, size: int) -> csr_array:
    """The cosine between two items' baskets. A line of a long basket says less."""
    starts = timing.basket_starts(actions)
    basket = np.cumsum(starts) - 1
    weight = weight / np.sqrt(np.bincount(basket)[basket])
    place = np.arange(len(actions)) - np.flatnonzero(starts)[basket]
    piece = np.cumsum(place % LONGEST_BASKET == 0) - 1
    lengths = np.sqrt(np.bincount(actions["item"], weight, size) + 1)
    baskets = csr_array((weight, (piece, actions["item"])), shape=(piece[-1] + 1, size))
    baskets.data = (np.sqrt(baskets.data) / lengths[baskets.indices]).astype(np.float32)
    by_item, blocks = baskets.T.tocsr(), []
    for block in np.array_split(np.arange(size), size // 1000 + 1):
        blocks.append(strongest(without_own(by_item[block] @ baskets, block), _per_item(size)))
    return vstack(blocks, format="csr")


def fit_bought_together(actions: Records, size: int) -> csr_array:
    """Like the TOGETHER table, from purchases and plays alone. It needs orders or times."""
    bought = fairness.few_of_each_item(actions[actions["uses"] > 0])
    if not len(baskets := dated(bought)):
        baskets = bought[bought["order"] > 0]
    if not len(baskets):
        return csr_array((0, 0), dtype=np.float32)
    weight = _faded(baskets, _newest(baskets["time"]), 365)
    return _fit_together(baskets, weight, size)


def _fit_next(actions: Records, weight: Floats, size: int) -> csr_array:
    """The chance that an item comes just after another. Across two baskets it counts a tenth."""
    item, basket = actions["item"], np.cumsum(timing.basket_starts(actions))
    counts = csr_array((size, size), dtype=np.float32)
    for places, (after, before) in enumerate(STEPS, start=1):
        later, earlier = slice(places, None), slice(None, -places)
        kept = (actions["user"][later] == actions["user"][earlier]) & (item[later] != item[earlier])
        kept &= actions["order"][later] >= 0
        values = weight[later] * np.where(basket[later] == basket[earlier], 1, np.float32(0.1))
        steps = csr_array((values[kept], (item[earlier][kept], item[later][kept])), counts.shape)
        counts += after * steps + before * steps.T
    return strongest(scale_rows(counts, 1 / (counts.sum(axis=1) + 5)), _per_item(size))


def _fit_repeats(actions: Records, size: int) -> Floats:
    """`Timing.repeats`. An item with few uses is taken to be much like the rest."""
    used = actions[actions["uses"] > 0]
    used = used[np.argsort(used["item"], kind="stable")]
    is_repeat = (np.diff(used["user"]) == 0) & (np.diff(used["item"]) == 0)
    items, gaps = used["item"][1:][is_repeat], np.diff(used["time"])[is_repeat] / DAY
    repeats, uses = np.bincount(items, minlength=size), np.bincount(used["item"], minlength=size)
    rate = (repeats + 20 * (len(items) + 1) / (len(used) + 10)) / (uses + 20)
    days = (np.bincount(items, gaps, size) + 5 * (gaps.sum() + 30) / (len(gaps) + 1)) / (
        repeats + 5
    )
    return np.array([rate, days], np.float32)


def pose_questions(
    actions: Records, cut: float, seed: int, most: int = MOST_QUESTIONS
) -> dict[str, list[Question]]:
    """Up to `most` questions of each kind, which the `dated` actions from `cut` on answer."""
    rng = np.random.default_rng(seed)
    starts = np.flatnonzero(timing.basket_starts(actions))
    ends, users = np.append(starts[1:], len(actions)), actions["user"][starts]
    later = np.flatnonzero((actions["time"][starts] >= cut) & (actions["order"][starts] >= 0))
    # A user's next order is their first basket with more than looks in it, or else their first.
    is_weak = np.maximum.reduceat(actions["strength"], starts)[later] < 1
    ranked = later[np.lexsort((is_weak, users[later]))]
    firsts = set(ranked[np.diff(users[ranked], prepend=-1) != 0].tolist())
    are_single = np.median((ends - starts)[later]) == 1
    begins, finishes = (np.searchsorted(users, users, side) for side in ("left", "right"))
    questions: dict[str, list[Question]] = {kind: [] for kind in timing.QUESTIONS}

    def pose(user: int, past: Records, recent: Positions, seen: bool, answers: Positions) -> None:
        taste = Taste(actions=past, recent=recent, wants_seen=seen)
        if len(posed := questions[timing.question_of(taste)]) < most:
            taste = taste.with_items(past["item"], past["strength"])
            if len(answers := np.setdiff1d(answers, recent if seen else taste.items)):
                posed.append(Question(user, taste, answers, len(answers)))

    drawn = rng.permutation(later)
    # The weights are everyone's, so nobody poses many of the questions.
    drawn = drawn[fairness.last_few(fairness.FEW, users[drawn]) | np.isin(drawn, list(firsts))]
    for basket in drawn.tolist():
        user, past = int(users[basket]), actions[starts[begins[basket]] : starts[basket]]
        items = actions["item"][starts[basket] : ends[basket]]
        if basket in firsts:
            pose(user, past, items[:0], True, items)
        if basket in firsts and len(past):
            future = actions["item"][starts[basket] : ends[finishes[basket] - 1]]
            pose(user, past, items[:0], False, future)
            if len(items) > 1:
                cart = rng.permutation(items)[: rng.integers(1, min(len(items), 6))]
                pose(user, past, cart, True, items)
        if are_single and len(past):
            # There are no carts to learn from, so the user's last choice stands in for one.
            pose(user, past[:-1], past["item"][-1:], True, items)
            pose(-1, past[:0], past["item"][-rng.integers(1, timing.STEPS_BACK) :], False, items)
        elif len(items) > 1:
            place = rng.integers(1, len(items))
            seen_last = items[:place][-timing.STEPS_BACK :]
            pose(-1, past[:0], seen_last, False, items[place : place + 1])
    return questions


@dataclass(frozen=True)
class TimeValidation:
    """A model that knows nothing of the latest weeks, and the questions that those weeks pose."""

    data: TrainingData
    actions: Records
    model: Model
    questions: Mapping[str, Sequence[Question]]
    config: TrainingConfig

    @classmethod
    def fit(cls, data: TrainingData, config: TrainingConfig) -> Self | None:
        """None if the data has no usable times."""
        actions = dated(data.actions)
        if (cut := find_cut(actions)) is None:
            return None
        past = data.limited_to(actions[actions["time"] < cut])
        questions = pose_questions(actions, cut, config.seed)
        clustering = ClusteringConfig(clusters=1, seed=config.seed, max_iterations=1)
        model = fit_sources(past, clustering)
        sources = fit_timing(past, EASE_HALF_LIVES[0])
        sources = _with_best_half_life(sources, past, questions[timing.DISCOVERY])
        return cls(data, actions, replace(model, timing=sources), questions, config)

    @property
    def users(self) -> list[int]:
        """The primary keys of the users who are asked, those with no history first."""
        asked = (each.user for kind in timing.QUESTIONS[:2] for each in self.questions[kind])
        return list(dict.fromkeys(asked))

    def weigh(
        self,
        social: Mapping[int, Iterable[int]],
        features: Mapping[int, Mapping[str, Any]],
        further: Further,
        progress: Callable[[float], None] = lambda share: None,
    ) -> tuple[Timing, Figures]:
        """The sources from all the data with their weights, and how well those fit."""
        assert self.model.timing
        weights: dict[str, dict[str, Floats]] = {}
        figures: dict[str, dict[str, float | None]] = {}
        for kind, questions in self.questions.items():
            progress(len(weights) / len(self.questions))
            told = [each.told(self.data.items, social, features) for each in questions]
            weights[kind], mark = fit_weights(self.model, kind, told, further, self.config.seed)
            figures[kind] = {"questions": len(told), "ndcg": mark}
            figures[kind] |= baseline_marks(self.model.timing.shares, told)
        sources = fit_timing(self.data.limited_to(self.actions), self.model.timing.half_life)
        sources = replace(sources, weights=weights, backdated=_backdating(self.data.actions))
        return sources, {"validation_in_time": figures}


def _with_best_half_life(
    sources: Timing, past: TrainingData, questions: Sequence[Question]
) -> Timing:
    def marks(tried: Timing) -> Floats:
        found = []
        for question in questions:
            leads = tried.leads(question.taste, RELATED)
            scores = leads[1] @ tried.tables[RELATED][leads[0]]
            scores[question.taste.items] = 0
            found.append(ndcg(np.isin(top(scores, 10, above=0), question.answers), question.wanted))
        return np.array(found)

    best, best_marks = sources, marks(sources)
    actions = fairness.few_of_each_item(past.actions)
    for days in EASE_HALF_LIVES[1:] if questions else ():
        tables = {**sources.tables, RELATED: fit_ease(actions, sources.size, days)}
        lead = marks(tried := replace(sources, half_life=days, tables=tables)) - best_marks
        if lead.sum() > 2 * lead.std() * np.sqrt(len(lead)):
            best, best_marks = tried, best_marks + lead
    return best if best is sources else fit_timing(past, best.half_life)
