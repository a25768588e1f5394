"""MuKGCN's precision with one thing changed at a time, as in the paper's last experiments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppsr.federation.graph import Graph
from ppsr.federation.mukgcn.layers import CONCAT, NEIGHBOUR
from ppsr.federation.mukgcn.training import TrainingConfig, train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import MUKGCN
from ppsr.feedback import Taste
from ppsr_tools.study.federation.quality import Participant, by_itself

CHANGES: dict[str, tuple] = {
    "dimensions": (4, 8, 32, 64),
    "aggregator": (CONCAT, NEIGHBOUR),
    "neighbours": (2, 4, 16),
    "hops": (2,),
}


def ablations(
    members: Sequence[Participant], graph: Graph, model: PooledModel, config: TrainingConfig, n: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Each variant's name, and its precision for every member's newcomers with no likes known."""
    columns = members[0].own.terms.columns

    def precision(model: PooledModel, columns: Sequence[str] = columns) -> np.ndarray:
        lists = (
            member.lists(
                by_itself(member.catalogue(model), MUKGCN, partial(_knowing, columns)),
                member.questions(0),
            )
            for member in members
        )
        return np.concatenate([each.precision(n) for each in lists])

    def retrained(graph: Graph, config: TrainingConfig) -> np.ndarray:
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
