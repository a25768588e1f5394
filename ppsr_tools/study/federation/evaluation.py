"""From the members' data to the report on their federation. It needs jax."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from django.conf import settings

from ppsr.federation import privacy
from ppsr.federation.extraction import assemble, draw_cohort
from ppsr.federation.graph import Graph, fuse
from ppsr.federation.mukgcn.network import CONCAT, NEIGHBOUR
from ppsr.federation.mukgcn.training import NetworkConfig, train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, SOURCES
from ppsr.federation.support import limit_to_support
from ppsr.feedback import Taste
from ppsr.ranking.config import TrainingConfig
from ppsr_tools.study.evaluation.experiment import Progress
from ppsr_tools.study.evaluation.metrics import Lists
from ppsr_tools.study.evaluation.report import (
    Cell,
    Estimate,
    EvaluationError,
    Plot,
    Report,
    Section,
    Table,
)
from ppsr_tools.study.federation.members import (
    ALONE,
    FUSED,
    Participant,
    Results,
    by_itself,
    compare,
    diversity_and_discovery,
    read_members,
    study_keys,
)

N = 10


def evaluate_federation(
    folder: Path,
    features: str | None,
    config: TrainingConfig,
    *,
    most_users: int,
    ablate: bool,
    progress: Progress,
) -> Report:
    (terms, services), seed = read_members(folder, features), config.seed
    members = [
        Participant.of(name, service, terms, study_keys(name, seed), seed, most_users)
        for name, service in services.items()
    ]
    mu, noise = settings.PPSR_FEDERATION_MU, privacy.exact_noise(Random(seed))
    # One that is too small to upload still gets the result.
    uploads = {
        member.name: assemble([draw_cohort(member.own, mu, noise)], member.own)
        for member in members
        if member.own.users >= privacy.users_needed(0, mu)
    }
    asked = [member for member in members if member.asked.likes and member.own.users]
    if not uploads or not asked:
        raise EvaluationError("No member has enough users who like something.")

    progress("Training MuKGCN", 0)
    graph, network_config = fuse(uploads), NetworkConfig(seed=config.seed)
    model = limit_to_support(PooledModel.build(graph, train(graph, network_config)), uploads)
    results: dict[str, Results] = {}
    for member in asked:
        progress(f"Member {member.name}", (1 + len(results)) / (2 + len(asked)))
        results[member.name] = compare(member, model, config)
    sections = [_members(results), _sources(results), _novelty(asked, results)]
    if ablate:
        progress("Ablations", (1 + len(asked)) / (2 + len(asked)))
        sections.append(_ablated(dict(ablations(asked, graph, model, network_config))))
    facts: dict[str, Cell] = {
        "Features": str(members[0].own.terms),
        **{f"Fused {name}": count for name, count in graph.summary().items()},
        "Seed": str(config.seed),
    }
    return Report(f"the federation {folder.resolve().name}", facts, sections)


def _members(results: Mapping[str, Results]) -> Section:
    rows: list[list[Cell]] = []
    plots = []
    for name, result in results.items():
        lines: dict[str, list[Estimate]] = {ALONE: [], FUSED: []}
        for likes, lists in result.items():
            alone, fused = lists[ALONE].precision(N), lists[FUSED].precision(N)
            estimates = [Estimate.of(values) for values in (alone, fused, fused - alone)]
            rows.append([name, likes, len(alone), *estimates])
            lines[ALONE].append(estimates[0])
            lines[FUSED].append(estimates[1])
        plots.append(Plot(f"Member {name}", "Likes known", f"Precision@{N}", list(result), lines))
    return Section(
        "Each member, alone and fused",
        "A quarter of each member's users are kept out of its model and its upload, and then "
        "served as newcomers. Uploads have the real noise.",
        [Table(f"Precision@{N}", ["Member", "Likes known", "Users", ALONE, FUSED, "Gain"], rows)],
        plots,
    )


def _sources(results: Mapping[str, Results]) -> Section:
    rows: list[list[Cell]] = []
    for likes in sorted({likes for result in results.values() for likes in result}):
        found = [result[likes] for result in results.values() if likes in result]
        precision = {s: np.concatenate([lists[s].precision(N) for lists in found]) for s in SOURCES}
        lead = precision[MUKGCN] - precision[GROUPS]
        rows.append([likes, *map(Estimate.of, [*precision.values(), lead])])
    return Section(
        "MuKGCN against plain statistics",
        "Each of the federation's sources by itself, over all the members' newcomers. `groups` "
        "adds up the feature–item statistics, `pooled` also reads the user's likes, and `mukgcn` "
        "is the network, which knows only features.",
        [Table(f"Precision@{N}", ["Likes known", *SOURCES, "mukgcn less groups"], rows)],
    )


def _novelty(members: Sequence[Participant], results: Mapping[str, Results]) -> Section:
    rows: list[list[Cell]] = []
    for method in (ALONE, FUSED, *SOURCES):
        measures = np.hstack(
            [diversity_and_discovery(each, results[each.name], method, N) for each in members]
        )
        if measures.size:
            rows.append([method, *map(Estimate.of, measures)])
    return Section(
        "Diversity and discovery",
        "A user gets a new list as more of their likes become known. Diversity is the share of a "
        "list that the one before lacked. Discovery is the share that no earlier list had and "
        "that the user goes on to like.",
        [Table(f"Lists of {N}", ["Method", "Diversity", "Discovery"], rows)],
    )


def _ablated(variants: Mapping[str, np.ndarray]) -> Section:
    served = next(iter(variants.values()))
    rows: list[list[Cell]] = [
        [name, Estimate.of(precision), Estimate.of(precision - served)]
        for name, precision in variants.items()
    ]
    return Section(
        "Ablations of MuKGCN",
        "One thing is changed at a time. No likes are known.",
        [Table(f"Precision@{N}", ["Variant", "Precision", "Change"], rows)],
    )


CHANGES: dict[str, tuple[Any, ...]] = {
    "dimensions": (4, 8, 32, 64),
    "aggregator": (CONCAT, NEIGHBOUR),
    "neighbours": (2, 4, 16),
    "hops": (2,),
}


def ablations(
    members: Sequence[Participant], graph: Graph, model: PooledModel, config: NetworkConfig
) -> Iterator[tuple[str, np.ndarray]]:
    """Each variant's name, and its precision for every member's newcomers with no likes known."""
    columns = members[0].own.terms.columns

    def precision(model: PooledModel, columns: Sequence[str] = columns) -> np.ndarray:
        lists = (
            Lists.of(
                by_itself(member.catalogue(model), MUKGCN, partial(_knowing, columns)),
                member.questions(0),
            )
            for member in members
        )
        return np.concatenate([each.precision(N) for each in lists])

    def retrained(graph: Graph, config: NetworkConfig) -> np.ndarray:
        return precision(replace(model, network=train(graph, config).encode()))

    served = ", ".join(f"{name} {getattr(config, name)}" for name in CHANGES)
    yield f"As served: {served}", precision(model)
    yield "Without facts", retrained(replace(graph, facts=graph.facts[:0]), config)
    for name, values in CHANGES.items():
        for value in values:
            yield f"{name.capitalize()} {value}", retrained(graph, replace(config, **{name: value}))
    for column in columns:
        yield f"Knowing only {column}", precision(model, [column])
    yield "Knowing no feature", precision(model, [])


def _knowing(columns: Sequence[str], taste: Taste) -> Taste:
    return replace(taste, features={column: taste.features.get(column) for column in columns})
