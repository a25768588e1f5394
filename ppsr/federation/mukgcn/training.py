"""Algorithm 1, trained on the fused graph. This is the only module that imports jax.

The hub has no users to learn from, so each group stands in for one, and its label for an item is
the share of the group that likes it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import logit

from ppsr.federation.codes import positions
from ppsr.federation.estimates import Excess, like_rates, spreads
from ppsr.federation.graph import IN_CORE, Graph
from ppsr.federation.mukgcn.layers import CONCAT, SUM, Array, logits
from ppsr.federation.mukgcn.network import Network
from ppsr.federation.mukgcn.sampling import Sample, sample_neighbours
from ppsr.federation.tastes import denoised, taste_directions

GROUPS_PER_STEP = 64
ITEMS_PER_STEP = 512


@dataclass(frozen=True)
class TrainingConfig:
    dimensions: int = 16
    neighbours: int = 8
    hops: int = 1
    aggregator: str = SUM
    steps: int = 300
    learning_rate: float = 0.02
    # The weight of the squared vectors, against errors in units of their variance.
    penalty: float = 25.0
    seed: int = 0


def train(graph: Graph, config: TrainingConfig = TrainingConfig()) -> Network:
    random = np.random.default_rng(config.seed)
    features = np.unique(graph.groups)
    sample = sample_neighbours(graph, config.neighbours, config.hops, random)
    rates = np.clip(like_rates(graph)[graph.core], 1e-4, 0.99)
    learned = _start(len(features), sample, rates, config, random)
    if len(graph.core):
        learned = _fit(learned, sample, _examples(graph, features, rates), config, random)
    return Network(
        graph=graph.digest(),
        aggregator=config.aggregator,
        features=features,
        neighbours=sample.neighbours,
        neighbour_relations=sample.relations,
        **{name: np.asarray(array, dtype=np.float32) for name, array in learned.items()},
    )


def _examples(graph: Graph, features: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
    """For each group and for everybody: its features, its like rates, and their precision."""
    has = np.zeros((len(graph.groups) + 1, len(features) + 1))
    has[np.arange(len(graph.groups))[:, None], positions(features, graph.groups)] = 1
    has[:, -1] = 1
    excess = Excess.of_groups(graph)
    effects = denoised(excess.rates(doubting_users=1), taste_directions(graph), spreads(graph))
    labels = np.vstack([rates + effects, rates])
    everybody = graph.weights @ (graph.holds[:, graph.core] == IN_CORE)
    return [has, labels, np.vstack([excess.users, everybody]) / spreads(graph) ** 2]


def _start(
    features: int,
    sample: Sample,
    rates: np.ndarray,
    config: TrainingConfig,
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
    config: TrainingConfig,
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
