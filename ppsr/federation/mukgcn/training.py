"""Algorithm 1 of the MuKG paper, trained on the fused graph. It takes jax.

The hub has no users to learn from, so each group stands in for one, and its label for an item is
the share of the group that likes it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import logit

from ppsr.arrays import Floats, Positions
from ppsr.federation.codes import Codes, positions
from ppsr.federation.graph import Graph
from ppsr.federation.mukgcn.network import CONCAT, SUM, Array, Network, logits
from ppsr.federation.pooled import RARE_RATE, feature_effects, taste_directions

# How many of an item's item–item edges stand beside its facts.
COMPANIONS = 8
ITSELF, LIKED_TOGETHER, FIRST_FACT = range(3)
GROUPS_PER_STEP = 64
ITEMS_PER_STEP = 512


@dataclass(frozen=True)
class NetworkConfig:
    dimensions: int = 16
    neighbours: int = 8
    hops: int = 1
    aggregator: str = SUM
    steps: int = 300
    learning_rate: float = 0.02
    # The weight of the squared vectors, against errors in units of their variance.
    penalty: float = 2.0
    seed: int = 0


@dataclass(frozen=True)
class Sample:
    """The core items come first, and then the nodes within reach of them."""

    # nodes × neighbours
    neighbours: Positions
    relations: Positions


def sample_neighbours(
    graph: Graph, directions: Floats, config: NetworkConfig, random: np.random.Generator
) -> Sample:
    """Lines 27 to 33 of Algorithm 1: a fixed number of neighbours for every node.

    A node with too few neighbours repeats them, and one with none has itself.
    """
    count = config.neighbours
    codes = np.union1d(graph.items, graph.facts[:, ::2])
    core = positions(codes, graph.items[graph.core])
    heads, relations, tails = _edges(graph, directions, codes, core)
    order = np.lexsort((random.random(len(heads)), heads))
    degrees = np.bincount(heads, minlength=len(codes))
    starts = np.cumsum(degrees) - degrees
    chosen = order[starts[:, None] + np.arange(count) % degrees[:, None]]
    neighbours, relations = tails[chosen], relations[chosen]

    reached = core
    for _ in range(config.hops):
        reached = np.concatenate([reached, np.setdiff1d(neighbours[reached], reached)])
    # The outermost nodes' own neighbours are never read.
    renumbered = np.zeros(len(codes), dtype=np.int64)
    renumbered[reached] = np.arange(len(reached))
    _, dense = np.unique(relations[reached], return_inverse=True)
    return Sample(renumbered[neighbours[reached]], dense.reshape(len(reached), count))


def _edges(graph: Graph, directions: Floats, codes: Codes, core: Positions) -> np.ndarray:
    """Heads, relations and tails. A fact leads both ways."""
    heads, tails = positions(codes, graph.facts[:, ::2]).T
    kinds = FIRST_FACT + np.unique(graph.facts[:, 1], return_inverse=True)[1]
    closeness = directions @ directions.T * (1 - np.eye(len(core), dtype=np.float32))
    closest = np.argsort(-closeness, axis=1)[:, :COMPANIONS]
    items, ranks = np.nonzero(np.take_along_axis(closeness, closest, axis=1) > 0)
    together = [core[items], np.full(len(items), LIKED_TOGETHER), core[closest[items, ranks]]]
    edges = np.hstack([[heads, kinds, tails], [tails, kinds, heads], together])
    alone = np.setdiff1d(np.arange(len(codes)), edges[0])
    return np.hstack([edges, [alone, np.full(len(alone), ITSELF), alone]])


def train(graph: Graph, config: NetworkConfig = NetworkConfig()) -> Network:
    """Algorithm 1: a network whose scores fit the share of each group that likes each item."""
    random = np.random.default_rng(config.seed)
    features, directions = graph.features, taste_directions(graph)
    sample = sample_neighbours(graph, directions, config, random)
    rates = np.clip(graph.rates[graph.core], 1e-4, 0.99)
    learned = _start(len(features), sample, rates, config, random)
    if len(graph.core):
        learned = _fit(learned, sample, _examples(graph, directions, rates), config, random)
    return Network(
        graph=graph.digest(),
        aggregator=config.aggregator,
        features=features,
        neighbours=sample.neighbours,
        neighbour_relations=sample.relations,
        **{name: np.asarray(array, dtype=np.float32) for name, array in learned.items()},
    )


def _examples(graph: Graph, directions: Floats, rates: Floats) -> list[Floats]:
    """For each feature's group and for everybody: its features, its rates, and their precision."""
    has = np.eye(len(graph.features) + 1)
    has[:, -1] = 1
    labels = np.vstack([rates + feature_effects(graph, directions), rates])
    everybody = graph.group_precision.sum(axis=0) + 1
    return [has, labels, np.vstack([graph.group_precision, everybody]) / (rates + RARE_RATE)]


def _start(
    features: int,
    sample: Sample,
    rates: np.ndarray,
    config: NetworkConfig,
    random: np.random.Generator,
) -> dict[str, Array]:
    size = config.dimensions
    layer = np.tile(np.eye(size), (2 if config.aggregator == CONCAT else 1, 1))
    return {
        "audiences": random.normal(0, 0.05, (features + 1, size)),
        "nodes": random.normal(0, 0.05, (len(sample.neighbours), size)),
        "relations": random.normal(0, 0.05, (sample.relations.max(initial=0) + 1, size)),
        "layers": np.stack([layer] * config.hops),
        "bias": logit(rates),
    }


def _fit(
    learned: dict[str, Array],
    sample: Sample,
    examples: list[np.ndarray],
    config: NetworkConfig,
    random: np.random.Generator,
) -> dict[str, Array]:
    shape = examples[1].shape
    batch = min(GROUPS_PER_STEP, shape[0]), min(ITEMS_PER_STEP, shape[1])
    batches = np.prod(shape) / np.prod(batch)
    optimiser = optax.adam(optax.cosine_decay_schedule(config.learning_rate, config.steps))

    def loss(learned: dict[str, Array], data: list[Array], groups: Array, items: Array) -> Array:
        has, labels, precision, neighbours, relations = data
        audiences = has[groups] @ learned["audiences"]
        scores = logits(jnp, learned, (neighbours, relations), config.aggregator, audiences, items)
        cells = jnp.ix_(groups, items)
        error = (precision[cells] * (jax.nn.sigmoid(scores) - labels[cells]) ** 2).sum()
        size = sum((learned[name] ** 2).sum() for name in learned if name != "bias")
        return batches * error + config.penalty * size

    @jax.jit
    def step(learned: dict[str, Array], state: Array, *batch: Array) -> tuple[Array, Array]:
        updates, state = optimiser.update(jax.grad(loss)(learned, *batch), state)
        return optax.apply_updates(learned, updates), state

    data = jax.device_put([*examples, sample.neighbours, sample.relations])
    learned = jax.device_put(learned)
    state = optimiser.init(learned)
    for _ in range(config.steps):
        groups, items = (
            random.choice(*sizes, replace=False) for sizes in zip(shape, batch, strict=True)
        )
        learned, state = step(learned, state, data, groups, items)
    return learned
