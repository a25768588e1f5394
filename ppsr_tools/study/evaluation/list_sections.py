"""What a report says about the lists."""

from collections.abc import Callable, Sequence

import numpy as np

from ppsr.ranking.model import LENGTHS
from ppsr_tools.study.evaluation.experiment import Outcome, Round
from ppsr_tools.study.evaluation.methods import ALS, BLEND, POPULARITY
from ppsr_tools.study.evaluation.metrics import LIST_LENGTHS, Lists
from ppsr_tools.study.evaluation.report import Cell, Estimate, Plot, Section, Table

HEADLINE = 10
MEASURES = ("precision", "recall", "f1", "ndcg", "long_tail_precision", "coverage")
HEADINGS = ("Precision", "Recall", "F1", "NDCG", "Long tail", "Coverage")


def list_sections(outcome: Outcome) -> list[Section]:
    return [_by_history(outcome.rounds), _by_measure(outcome), _weights(outcome)]


def _likes(count: int) -> str:
    return f"{count} like{'s' * (count != 1)}"


def _by_history(rounds: Sequence[Round]) -> Section:
    everyone = _precision_table(f"Precision@{HEADLINE}", rounds, lambda each: slice(None))
    tables = [everyone]
    if not rounds[0].has_social_list.all() and (
        listed := [each for each in rounds if each.has_social_list.any()]
    ):
        title = f"Precision@{HEADLINE} of the users who have a social list"
        tables.append(_precision_table(title, listed, lambda each: each.has_social_list))
    lines = {
        name: [Estimate.of(each.lists[name].precision(HEADLINE)) for each in rounds]
        for name in rounds[0].lists
    }
    xs = [each.likes for each in rounds]
    return Section(
        "By history length",
        "A quarter of the users were left out of training. Each is given a list once some of "
        "their likes are known, and a hit is one of their other likes. Lists are drawn from the "
        "whole catalogue, and ± is the 95% confidence interval over users. The lead is the blend's "
        "over the better of popularity and ALS, user by user.",
        tables,
        [Plot("By history length", "Likes known", f"Precision@{HEADLINE}", xs, lines)],
    )


def _precision_table(
    title: str, rounds: Sequence[Round], among: Callable[[Round], np.ndarray | slice]
) -> Table:
    columns: list[list[Cell]] = [[*rounds[0].lists, "Lead", "Users"]]
    for each in rounds:
        found = {name: made.precision(HEADLINE)[among(each)] for name, made in each.lists.items()}
        lead = found[BLEND] - max(found[POPULARITY], found[ALS], key=np.mean)
        columns.append([*map(Estimate.of, found.values()), Estimate.of(lead), len(lead)])
    headings = ["Method", *(_likes(each.likes) for each in rounds)]
    return Table(title, headings, list(zip(*columns, strict=True)))


def _measures(lists: Lists, n: int, tail: np.ndarray) -> list[Cell]:
    by_user = lists.precision(n), lists.recall(n), lists.f1(n), lists.ndcg(n)
    estimates = map(Estimate.of, (*by_user, lists.long_tail_precision(n, tail)))
    return [*estimates, lists.coverage(n, len(tail))]


def _by_measure(outcome: Outcome) -> Section:
    rounds, tail = outcome.rounds, outcome.tail
    # No history, and the middle of the lengths that there are.
    shown = [rounds[place] for place in sorted({0, len(rounds) // 2})]
    tables = [
        Table(
            f"Lists of {HEADLINE}, with {_likes(each.likes)} known",
            ["Method", *HEADINGS],
            [[name, *_measures(lists, HEADLINE, tail)] for name, lists in each.lists.items()],
        )
        for each in shown
    ]
    every: list[list[Cell]] = [
        [each.likes, name, n, *_measures(lists, n, tail)]
        for each in rounds
        for name, lists in each.lists.items()
        for n in LIST_LENGTHS
    ]
    columns = ["likes_known", "method", "list_length", *MEASURES]
    plots = [
        Plot(
            f"{heading}, with {_likes(each.likes)} known",
            "List length",
            heading,
            LIST_LENGTHS,
            {
                name: [Estimate.of(measure(lists, n)) for n in LIST_LENGTHS]
                for name, lists in each.lists.items()
            },
        )
        for each in shown
        for heading, measure in (("Precision", Lists.precision), ("Recall", Lists.recall))
    ]
    return Section(
        "By measure and list length",
        f"The {np.count_nonzero(~tail):,} most liked items have a third of all likes, and the rest "
        "are the long tail. Its precision counts only hits among those. Coverage is the share of "
        "the catalogue that is in somebody's list.",
        [*tables, Table("Every figure", columns, every, is_detail=True)],
        plots,
    )


def _weights(outcome: Outcome) -> Section:
    cases = ["Without a social list", "With a social list"]
    tables = [
        Table(
            case,
            ["Source", *map(_likes, LENGTHS)],
            [[name, *rows[row].tolist()] for name, rows in outcome.blend.weights.items()],
        )
        for row, case in enumerate(cases[: 1 + outcome.rounds[0].has_social_list.any()])
    ]
    return Section(
        "The blend's weights", "Picked as a training picks them, on the known users alone.", tables
    )
