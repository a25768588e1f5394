"""From the members' data to the report on their federation. It needs jax."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from ppsr.federation.extraction import extract
from ppsr.federation.fusion import fuse
from ppsr.federation.mukgcn import training
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, SOURCES
from ppsr.federation.terms import FederationError
from ppsr.ranking.config import TrainingConfig
from ppsr_tools.study.evaluation.experiment import Progress
from ppsr_tools.study.evaluation.report import (
    Cell,
    Estimate,
    EvaluationError,
    Plot,
    Report,
    Section,
    Table,
)
from ppsr_tools.study.federation.ablations import ablations
from ppsr_tools.study.federation.quality import (
    ALONE,
    FUSED,
    Outcome,
    Participant,
    compare,
    diversity_and_discovery,
)

N = 10


def evaluate_federation(
    title: str,
    members: Sequence[Participant],
    config: TrainingConfig,
    *,
    ablate: bool = False,
    progress: Progress = lambda stage, share: None,
) -> Report:
    random, uploads = np.random.default_rng(config.seed), {}
    for member in members:
        # One that is too small to upload still gets the result.
        with suppress(FederationError):
            uploads[member.name] = extract(member.own, random.bytes)
    asked = [member for member in members if member.asked.likes and member.own.users]
    if not uploads or not asked:
        raise EvaluationError("No member has enough users who like something.")

    progress("Training MuKGCN", 0)
    graph, network_config = fuse(uploads), training.TrainingConfig(seed=config.seed)
    model = PooledModel.build(graph, training.train(graph, network_config))
    outcomes: dict[str, Outcome] = {}
    for member in asked:
        progress(f"Member {member.name}", (1 + len(outcomes)) / (2 + len(asked)))
        outcomes[member.name] = compare(member, model, config)
    sections = [_members(outcomes), _sources(outcomes), _novelty(asked, outcomes)]
    if ablate:
        progress("Ablations", (1 + len(asked)) / (2 + len(asked)))
        sections.append(_ablated(dict(ablations(asked, graph, model, network_config, N))))
    facts: dict[str, Cell] = {
        "Features": str(members[0].own.terms),
        **{f"Fused {name}": count for name, count in graph.summary().items()},
        "Seed": str(config.seed),
    }
    return Report(title, facts, sections)


def _members(outcomes: Mapping[str, Outcome]) -> Section:
    rows: list[list[Cell]] = []
    plots = []
    for name, outcome in outcomes.items():
        lines: dict[str, list[Estimate]] = {ALONE: [], FUSED: []}
        for likes, lists in outcome.items():
            alone, fused = lists[ALONE].precision(N), lists[FUSED].precision(N)
            estimates = [Estimate.of(values) for values in (alone, fused, fused - alone)]
            rows.append([name, likes, len(alone), *estimates])
            lines[ALONE].append(estimates[0])
            lines[FUSED].append(estimates[1])
        plots.append(Plot(f"Member {name}", "Likes known", f"Precision@{N}", list(outcome), lines))
    return Section(
        "Each member, alone and fused",
        "A quarter of each member's users are kept out of its model and its upload, and then "
        "served as newcomers. Uploads have the real noise.",
        [Table(f"Precision@{N}", ["Member", "Likes known", "Users", ALONE, FUSED, "Gain"], rows)],
        plots,
    )


def _sources(outcomes: Mapping[str, Outcome]) -> Section:
    rows: list[list[Cell]] = []
    for likes in sorted({likes for outcome in outcomes.values() for likes in outcome}):
        found = [outcome[likes] for outcome in outcomes.values() if likes in outcome]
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


def _novelty(members: Sequence[Participant], outcomes: Mapping[str, Outcome]) -> Section:
    rows: list[list[Cell]] = []
    for method in (ALONE, FUSED, *SOURCES):
        measures = np.hstack(
            [diversity_and_discovery(each, outcomes[each.name], method, N) for each in members]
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
