"""The part of the graph around one feature or item, for a picture."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import SupportsFloat, SupportsInt

import numpy as np

from ppsr.arrays import Floats, Positions
from ppsr.federation.codes import CODE, positions
from ppsr.federation.data import CodedData
from ppsr.federation.graph import Graph
from ppsr.federation.pooled import feature_effects, taste_directions
from ppsr.federation.terms import FederationError

FEATURE, ITEM, ENTITY = "feature", "item", "entity"
EDGES_OF_A_KIND = 6
ITEMS_OFFERED = 100


@dataclass(frozen=True)
class Node:
    code: int
    kind: str
    label: str


@dataclass(frozen=True)
class Edge:
    node: Node
    relation: str
    # From 0 to 1: about the share of users for whom it holds, or 1 for a fact.
    weight: float


@dataclass(frozen=True)
class Neighbourhood:
    centre: Node
    edges: list[Edge]


def names_in(graph: Graph, own: CodedData) -> dict[int, str]:
    """All that this member can read: its own names, and the titles of the others' items."""
    names: dict[int, str] = {}
    for sealed in graph.labels:
        with suppress(FederationError):
            labels = own.keys.unseal(sealed)
            names |= {code: label.title or label.id for code, label in labels.items()}
    return names | own.names


def centres(graph: Graph, names: Mapping[int, str] = {}) -> list[Node]:
    """Every feature, and the best-liked items."""
    features = [_node(code, FEATURE, names) for code in graph.features]
    best = graph.items[np.argsort(-graph.rates, kind="stable")[:ITEMS_OFFERED]]
    return sorted(features, key=lambda node: node.label) + [_node(c, ITEM, names) for c in best]


def around(graph: Graph, code: int, names: Mapping[int, str] = {}) -> Neighbourhood:
    """The edges that stand out most from what popularity alone would give."""
    facts = list(_facts(graph, code, names))
    if code in graph.features:
        return Neighbourhood(_node(code, FEATURE, names), list(_of_feature(graph, code, names)))
    if code in graph.items:
        return Neighbourhood(_node(code, ITEM, names), [*_of_item(graph, code, names), *facts])
    if not facts:
        raise FederationError("The graph has no such feature or item")
    return Neighbourhood(_node(code, ENTITY, names), facts)


def _of_feature(graph: Graph, code: int, names: Mapping[int, str]) -> Iterator[Edge]:
    has = (graph.groups == code).any(axis=1)
    (row,) = np.flatnonzero(has & graph.is_single)
    rates = graph.rates[graph.core]
    (effects,) = feature_effects(graph, taste_directions(graph))[graph.features == code]
    for column in _strongest(effects / np.sqrt(rates)):
        item = _node(graph.items[graph.core[column]], ITEM, names)
        yield _edge(item, "like", rates[column] + effects[column])
    sizes = graph.group_sizes.sum(axis=0)
    for pair in _strongest(sizes * (has & ~graph.is_single)):
        (other,) = graph.groups[pair][graph.groups[pair] != code]
        yield _edge(_node(other, FEATURE, names), "are also", sizes[pair] / sizes[row])


def _of_item(graph: Graph, code: int, names: Mapping[int, str]) -> Iterator[Edge]:
    core = graph.items[graph.core]
    column = positions(core, np.array([code], CODE))[0]
    if column < 0:
        return
    rates, directions = graph.rates[graph.core], taste_directions(graph)
    effects = feature_effects(graph, directions)[:, column]
    for row in _strongest(effects):
        feature = _node(graph.features[row], FEATURE, names)
        yield _edge(feature, "liked by", rates[column] + effects[row])
    together = directions @ directions[column] * (core != code)
    among_its_likers = rates + together * np.sqrt(rates / rates[column])
    for other in _strongest(together):
        yield _edge(_node(core[other], ITEM, names), "liked with", among_its_likers[other])


def _facts(graph: Graph, code: int, names: Mapping[int, str]) -> Iterator[Edge]:
    facts = graph.facts[(graph.facts[:, ::2] == code).any(axis=1)]
    for head, relation, tail in facts[:EDGES_OF_A_KIND].tolist():
        other = tail if head == code else head
        node = _node(other, ITEM if other in graph.items else ENTITY, names)
        yield Edge(node, names.get(relation, "fact"), 1.0)


def _strongest(values: Floats) -> Positions:
    best = np.argsort(-values, kind="stable")[:EDGES_OF_A_KIND]
    return best[values[best] > 0]


def _edge(node: Node, relation: str, share: SupportsFloat) -> Edge:
    return Edge(node, relation, min(float(share), 1))


def _node(code: SupportsInt, kind: str, names: Mapping[int, str]) -> Node:
    return Node(int(code), kind, names.get(int(code), f"{int(code):016x}"))
