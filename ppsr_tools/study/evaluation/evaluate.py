"""From a service's data to its report, and what the report says about the lists."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.data import TrainingData
from ppsr_tools.study.evaluation.experiment import Progress, Results, Subject, Trial, run_experiment
from ppsr_tools.study.evaluation.in_time import sections_in_time
from ppsr_tools.study.evaluation.labelled import clustering_section
from ppsr_tools.study.evaluation.methods import ALS, BLEND, POPULARITY
from ppsr_tools.study.evaluation.metrics import LIST_LENGTHS, Lists
from ppsr_tools.study.evaluation.report import (
    Cell,
    Estimate,
    EvaluationError,
    Plot,
    Report,
    Section,
    Table,
)

LABEL = "label"
CATEGORIES = "categories"


def evaluate(
    subject: Subject,
    config: TrainingConfig,
    *,
    most_users: int,
    label: str | None = None,
    by_users: bool = False,
    progress: Progress = lambda stage, share: None,
) -> Report:
    """`label` names the item column that holds the labels, if that is not `label` itself.

    The split is in time wherever the feedback has usable times, unless `by_users` is set.
    """
    data, sections = subject.data, []
    unlabelled, labels = _take_labels(subject, label or LABEL)
    if label and not labels:
        raise EvaluationError(f"No item has a value in the column {label!r}.")
    if labels:
        sections.append(
            clustering_section(
                unlabelled, labels, config.seed, lambda share: progress("Clustering", share)
            )
        )
    split = "By users, each with their likes shuffled"
    if not by_users and (latest := sections_in_time(subject, config, most_users, progress)):
        split, sections = "In time", [*latest, *sections]
    elif result := run_experiment(subject, config, most_users, progress):
        sections = [*list_sections(result), *sections]
    if not sections:
        raise EvaluationError(
            "There is nothing to evaluate: none of the quarter of the users who are held out "
            f"likes an item, and no item has a {LABEL}."
        )
    facts: dict[str, Cell] = {
        "Users with feedback": len(np.unique(data.opinions.users)),
        "Items": len(data.items),
        "Likes": int(np.count_nonzero(data.opinions.likings)),
        "Split": split,
        "Seed": str(config.seed),
    }
    return Report(subject.title, {**facts, **subject.facts}, sections)


def _take_labels(subject: Subject, column: str) -> tuple[TrainingData, dict[int, str]]:
    """The data without the labels in any view, and the labels by item position."""
    data = subject.data
    if column != CATEGORIES:
        values = enumerate(attributes.get(column) for attributes in subject.attributes)
        return data, {item: str(value) for item, value in values if value not in (None, "")}
    listed = enumerate(content.categories for content in data.contents)
    labels = {item: categories[0] for item, categories in listed if len(categories) == 1}
    return replace(data, contents=[replace(each, categories=()) for each in data.contents]), labels


HEADLINE = 10
MEASURES = ("precision", "recall", "f1", "ndcg", "long_tail_precision", "coverage")
HEADINGS = ("Precision", "Recall", "F1", "NDCG", "Long tail", "Coverage")


def list_sections(result: Results) -> list[Section]:
    return [_by_history(result.trials), _by_measure(result), result.sources]


def _likes(count: int) -> str:
    return f"{count} like{'s' * (count != 1)}"


def _by_history(trials: Sequence[Trial]) -> Section:
    everyone = _precision_table(f"Precision@{HEADLINE}", trials, lambda each: slice(None))
    tables = [everyone]
    if not trials[0].has_social_list.all() and (
        listed := [each for each in trials if each.has_social_list.any()]
    ):
        title = f"Precision@{HEADLINE} of the users who have a social list"
        tables.append(_precision_table(title, listed, lambda each: each.has_social_list))
    lines = {
        name: [Estimate.of(each.lists[name].precision(HEADLINE)) for each in trials]
        for name in trials[0].lists
    }
    xs = [each.likes for each in trials]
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
    title: str, trials: Sequence[Trial], among: Callable[[Trial], np.ndarray | slice]
) -> Table:
    columns: list[list[Cell]] = [[*trials[0].lists, "Lead", "Users"]]
    for each in trials:
        found = {name: made.precision(HEADLINE)[among(each)] for name, made in each.lists.items()}
        lead = found[BLEND] - max(found[POPULARITY], found[ALS], key=np.mean)
        columns.append([*map(Estimate.of, found.values()), Estimate.of(lead), len(lead)])
    headings = ["Method", *(_likes(each.likes) for each in trials)]
    return Table(title, headings, list(zip(*columns, strict=True)))


def _measures(lists: Lists, n: int, tail: np.ndarray) -> list[Cell]:
    by_user = lists.precision(n), lists.recall(n), lists.f1(n), lists.ndcg(n)
    estimates = map(Estimate.of, (*by_user, lists.long_tail_precision(n, tail)))
    return [*estimates, lists.coverage(n, len(tail))]


def _by_measure(result: Results) -> Section:
    trials, tail = result.trials, result.tail
    # No history, and the middle of the lengths that there are.
    shown = [trials[place] for place in sorted({0, len(trials) // 2})]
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
        for each in trials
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
