"""From a service's data to its report."""

from dataclasses import replace

import numpy as np

from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.fitting import TrainingData
from ppsr_tools.study.evaluation.experiment import Progress, Subject, run_experiment
from ppsr_tools.study.evaluation.labelled import clustering_section
from ppsr_tools.study.evaluation.list_sections import list_sections
from ppsr_tools.study.evaluation.report import Cell, EvaluationError, Report

LABEL = "label"
CATEGORIES = "categories"


def evaluate(
    subject: Subject,
    config: TrainingConfig,
    *,
    most_users: int,
    label: str | None = None,
    progress: Progress = lambda stage, share: None,
) -> Report:
    """`label` names the item column that holds the labels, if that is not `label` itself."""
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
    if outcome := run_experiment(subject, config, most_users, progress):
        sections = [*list_sections(outcome), *sections]
    if not sections:
        raise EvaluationError(
            "There is nothing to evaluate: none of the quarter of the users who are held out "
            f"likes an item, and no item has a {LABEL}."
        )
    facts: dict[str, Cell] = {
        "Users with feedback": len(np.unique(data.opinions.users)),
        "Items": len(data.items),
        "Likes": int(np.count_nonzero(data.opinions.likings)),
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
