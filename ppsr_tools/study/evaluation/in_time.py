"""The experiment for feedback with times: learn from the past, and predict the latest weeks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from ppsr.arrays import Floats, Positions
from ppsr.clustering.views import ClusteringConfig
from ppsr.feedback import Taste
from ppsr.item_models import sum_rows
from ppsr.ranking import time_fitting
from ppsr.ranking.blends import Further
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.fitting import TrainingData, fit_sources
from ppsr.ranking.model import Model
from ppsr.ranking.scores import top, total
from ppsr.ranking.softmax import ndcg
from ppsr.ranking.time_fitting import TimeValidation
from ppsr.ranking.timing import DAY, NEXT, RELATED, TOGETHER, Timing
from ppsr.ranking.validation import Question, users_to_exchange
from ppsr_tools.study.evaluation.experiment import Progress, Subject
from ppsr_tools.study.evaluation.report import Cell, Estimate, Section, Table

BLEND = "Blend"
BESTSELLER_DAYS, BUY_AGAIN_HALF_LIFE = 14, 120
TEXT = (
    "The model was trained as `train` would have trained it on {day}, and then asked about what "
    "came after. Each figure is the NDCG of the first ten items. A lead whose interval excludes 0 "
    "is unlikely to be chance."
)


def section_in_time(
    subject: Subject, config: TrainingConfig, most_users: int, progress: Progress
) -> Section | None:
    """None if the feedback has no usable times, or too little of it lies before the cut."""
    actions = time_fitting.dated(subject.data.actions)
    if (cut := time_fitting.find_cut(actions)) is None:
        return None
    progress("Training", 0)
    past = subject.data.limited_to(actions[actions["time"] < cut])
    if (validation := TimeValidation.fit(past, config)) is None:
        return None
    questions = time_fitting.pose_questions(actions, cut, config.seed, most_users)

    progress("Getting social lists", 0.3)
    asked = {question.user for posed in questions.values() for question in posed} - {-1}
    sample = users_to_exchange(past.opinions, subject.linked, config, subject.method)
    social = subject.social_lists(past, list({*sample, *asked}))
    progress("Weighing the sources", 0.4)
    further = subject.further(past)
    sources, _ = validation.weigh(social, subject.features, further)
    model = replace(fit_sources(past, ClusteringConfig(seed=config.seed)), timing=sources)

    verdicts: list[Sequence[Cell]] = []
    details: list[Sequence[Cell]] = []
    for number, (kind, posed) in enumerate(questions.items()):
        progress("Making lists", 0.7 + 0.3 * number / len(questions))
        if not posed:
            continue
        told = [question.told(past.items, social, subject.features) for question in posed]
        marks = _marks(_methods(model, sources, past, further), told)
        details += [[kind, name, Estimate.of(each)] for name, each in marks.items()]
        ours = marks.pop(BLEND)
        rival = max(marks, key=lambda name: marks[name].mean())
        lead = Estimate.of(ours - marks[rival])
        winner = BLEND if lead.mean >= 0 else rival
        means = Estimate.of(ours), rival, Estimate.of(marks[rival])
        verdicts.append([kind, len(posed), *means, lead, winner])
    columns = ["Question", "Asked", BLEND, "Best baseline", "Its NDCG", "Lead", "Winner"]
    tables = [
        Table("Against the best plain baseline", columns, verdicts),
        Table("Every method", ["Question", "Method", "NDCG"], details, is_detail=True),
    ]
    day = f"{datetime.fromtimestamp(cut, UTC):%Y-%m-%d}"
    return Section("The latest weeks", TEXT.format(day=day), tables)


Methods = Callable[[Taste], Iterator[tuple[str, Floats]]]


def _methods(model: Model, sources: Timing, past: TrainingData, further: Further) -> Methods:
    """For a taste, the scores of the blend and of each plain baseline that applies to it."""
    size = sources.size
    lately = past.actions[past.actions["time"] > sources.now - BESTSELLER_DAYS * DAY]
    bestsellers = past.limited_to(lately).popularity().overall(past.items) / len(past.actions)

    def scores(taste: Taste) -> Iterator[tuple[str, Floats]]:
        def linked(table: str, items: Positions, weights: Floats) -> Floats:
            found = sum_rows(sources.tables[table], items, weights).dense(size)
            return found + 1e-6 * bestsellers

        yield BLEND, total(model.scores(taste, further=further), size)
        yield "Bestsellers", bestsellers
        actions, recent = taste.actions, taste.recent
        if taste.wants_seen and len(actions):
            fading = 0.5 ** ((sources.now - actions["time"]) / DAY / BUY_AGAIN_HALF_LIFE)
            again = np.bincount(actions["item"], fading * actions["uses"], size)
            yield "Buy again", again + 1e-6 * bestsellers
        if len(taste.items):
            own, interest = sources.leads(taste, RELATED)
            weights = np.append(interest, np.ones(len(recent)))
            yield "EASE with decay", linked(RELATED, np.append(own, recent), weights)
        if len(recent):
            yield "Bought together", linked(TOGETHER, recent, np.ones(len(recent)))
            yield "Next line", linked(NEXT, recent[-1:], np.ones(1))

    return scores


def _marks(methods: Methods, questions: Sequence[Question]) -> dict[str, Floats]:
    marks: dict[str, list[float]] = {}
    for question in questions:
        taste = question.taste
        for name, scores in methods(taste):
            allowed = scores.copy()
            allowed[taste.recent if taste.wants_seen else taste.items] = -np.inf
            hits = np.isin(top(allowed, 10), question.answers)
            marks.setdefault(name, []).append(ndcg(hits, question.wanted))
    return {name: np.array(each) for name, each in marks.items()}
