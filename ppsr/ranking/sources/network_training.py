"""Trains the sequence network. Only a worker that trains one imports this, and jax with it."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ppsr.arrays import Floats, Integers, Positions
from ppsr.ranking.sources import network
from ppsr.ranking.sources.network import DROPOUT_SITES, LONGEST, WIDTH, Array, Parameters

# Larger steps outgrow a core's cache, and take twice as long for each item.
SEQUENCES_PER_STEP, NEGATIVES = 32, 256
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 0.003, 0.1, 0.1
# Drawing new masks for each step would take longer than the step.
MASKS = 61


@dataclass(frozen=True)
class Histories:
    """Every user's rows in the network, one user after another, and where each starts and ends."""

    rows: Integers
    starts: Positions
    ends: Positions

    def windows(self, steps: int, rng: np.random.Generator) -> Iterator[tuple[Integers, Floats]]:
        """For each step, sequences of LONGEST + 1 rows, and 1 where the next is worth learning."""
        lengths = self.ends - self.starts
        # No one long history fills the steps.
        odds = np.minimum(lengths - 1, 10 * LONGEST).clip(min=0) + (lengths > 1) * LONGEST / 2
        for users in rng.choice(len(odds), (steps, SEQUENCES_PER_STEP), p=odds / odds.sum()):
            # A window may overhang either end, so that first and last items are seen as often.
            latest = (lengths[users] - LONGEST - 1).clip(min=0)
            offsets = rng.integers(-LONGEST // 2, latest + LONGEST // 2).clip(0, latest)
            places = (self.starts[users] + offsets)[:, None] + np.arange(LONGEST + 1)
            rows = self.rows.take(places, mode="clip") * (places < self.ends[users, None])
            yield rows.astype(np.int32), (rows[:, 1:] > 0).astype(np.float32)


def train(start: Parameters, histories: Histories, items_seen: int, seed: int) -> dict[str, Floats]:
    """The parameters after about so many items, with a learning rate that rises and dies away."""
    rng, steps = np.random.default_rng(seed), max(items_seen // (SEQUENCES_PER_STEP * LONGEST), 20)
    counts = np.bincount(histories.rows, minlength=len(start["items"])) ** 0.5
    counts[0] = 0
    chances = counts / counts.sum()
    log_chances = jnp.log(jnp.asarray(chances + 1e-12, jnp.float32))
    shape = DROPOUT_SITES, SEQUENCES_PER_STEP, LONGEST, WIDTH
    masks = [
        jnp.asarray((rng.random(shape) > DROPOUT) / (1 - DROPOUT), jnp.float32)
        for _ in range(MASKS)
    ]
    parameters = {name: jnp.asarray(values) for name, values in start.items()}
    state = _ADAM.init(parameters)
    negatives = rng.choice(len(chances), (steps, NEGATIVES), p=chances).astype(np.int32)
    for step, (rows, weights) in enumerate(histories.windows(steps, rng)):
        rate = LEARNING_RATE * min((step + 1) / (0.05 * steps), (steps - step) / (0.6 * steps), 1)
        given = rows, weights, negatives[step], log_chances, masks[step % MASKS]
        parameters, state = _step(parameters, state, rate, *given)
    return {name: np.asarray(values) for name, values in parameters.items()}


_ADAM = optax.chain(optax.scale_by_adam(b2=0.98), optax.add_decayed_weights(WEIGHT_DECAY))


@jax.jit
def _step(
    parameters: Parameters, state: optax.OptState, rate: float, *given: Array
) -> tuple[Parameters, optax.OptState]:
    changes, state = _ADAM.update(jax.grad(_loss)(parameters, *given), state, parameters)
    return {name: values - rate * changes[name] for name, values in parameters.items()}, state


def _loss(
    parameters: Parameters,
    rows: Array,
    weights: Array,
    negatives: Array,
    log_chances: Array,
    kept: Array,
) -> Array:
    """A softmax over each next item and the sampled ones, which allows for how they were drawn."""
    states = network.states(jnp, parameters, rows[:, :-1], kept).reshape(-1, WIDTH)
    wanted = rows[:, 1:].ravel()
    right = (states * network.unit(jnp, parameters["items"][wanted])).sum(axis=1)
    wrong = states @ network.unit(jnp, parameters["items"][negatives]).T
    # Cosines are bounded, so these powers cannot overflow.
    others = jnp.exp(wrong) @ jnp.exp(-log_chances[negatives]) / NEGATIVES
    return (jnp.log(jnp.exp(right) + others) - right) @ weights.ravel() / weights.sum().clip(min=1)
