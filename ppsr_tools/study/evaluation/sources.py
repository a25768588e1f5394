"""What each source adds to the lists, by a training without it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppsr.arrays import Floats
from ppsr.ranking.context import Context
from ppsr.ranking.learning import GAINS
from ppsr.ranking.model import Model, can_be_validated
from ppsr.ranking.questions import Question
from ppsr.ranking.sources.further import Further
from ppsr.ranking.sources.social import SOCIAL
from ppsr.ranking.training import Validation
from ppsr.ranking.worth import NEWCOMERS, OTHERS, Gain, Worth
from ppsr_tools.study.evaluation.metrics import Method, served
from ppsr_tools.study.evaluation.report import Cell, Estimate, Section, Table

TEXT = (
    "Each figure is NDCG@10, and ± is the 95% confidence interval of the difference. Newcomers "
    "have no stored feedback. The weights were fitted again without each source."
)
SOCIAL_TEXT = " The social source is judged on the linked users alone."
UNJUDGED_TEXT = (
    " The social source is left out, because the stored lists come from groups' tastes that "
    "include the hidden likes. The page of a model judges it by later likes."
)


def marks_of(method: Method, questions: Sequence[Question]) -> Floats:
    """Each question's NDCG at 10."""
    return np.array([each.mark(method(each, len(GAINS))) for each in questions])


def outside_worth(
    validation: Validation,
    model: Model,
    social: Mapping[int, Iterable[int]],
    further: Further,
    questions: Sequence[Question],
    *,
    has_blind_lists: bool,
) -> Worth:
    """Of the social source and the extensions, each against a model that was weighed without it.

    They have seen the validation's answers, so they are judged on these later questions.
    """
    worth = Worth()

    def judge(name: str, asked: Sequence[Question], others: Further, *, keep_lists: bool) -> None:
        rankers = validation.weigh(social if keep_lists else {}, others).rankers
        without = served(replace(model, rankers=rankers), others)
        kinds = [Context(each.taste, model.has_times).kind for each in asked]
        for kind in dict.fromkeys(kinds):
            posed = [each for each, its in zip(asked, kinds, strict=True) if its == kind]
            plain = posed if keep_lists else [each.without_social_list() for each in posed]
            worth.add(
                name, kind, posed, marks_of(served(model, further), posed), marks_of(without, plain)
            )

    linked = [question for question in questions if len(question.taste.social)]
    if linked and has_blind_lists:
        judge(SOCIAL, linked, further, keep_lists=False)
    if further:
        judge(" and ".join(further), questions, {}, keep_lists=True)
    return worth


def sources_section(of_training: Worth, of_outside: Worth, *, has_blind_lists: bool) -> Section:
    tables = []
    for group in (NEWCOMERS, OTHERS):
        own = of_training.gains(group).items()
        gains = of_outside.gains(group)
        gains |= {name: gain for name, gain in own if can_be_validated(name)}
        rows = [_row(source, gain) for source, gain in gains.items()]
        columns = ["Source", "Users", "With it", "Without it", "Lead", "Verdict"]
        tables += [Table(f"For {group}", columns, rows)] if rows else []
    text = TEXT + (SOCIAL_TEXT if has_blind_lists else UNJUDGED_TEXT)
    return Section("What each source adds", text, tables)


def _row(source: str, gain: Gain) -> list[Cell]:
    lead = Estimate(gain.lead, gain.margin)
    return [source, gain.users, gain.with_it, gain.without_it, lead, gain.in_words(source)]
