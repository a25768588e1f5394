"""The one learner: a softmax regression over each question's candidates, and a hidden layer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.ranking.context import FACTS
from ppsr.ranking.ranker import Ranker, Signal

# A list shows nothing but the leading candidates, so the weights are corrected among so many.
LEADERS = 40
LEAST_SURENESS = 0.05
HIDDEN_UNITS = 32
# It is fitted if there are so many questions, each with so many of its leading candidates.
FEWEST_FOR_HIDDEN, HIDDEN_LEADERS = 400, 100
# With few questions these passes are few steps, and the layer then changes little.
QUESTIONS_PER_STEP, PASSES = 32, 10
LEARNING_RATE, DECAY = 0.004, 0.1
GAINS = 1 / np.log2(np.arange(10) + 2)


class Sample(NamedTuple):
    """Some candidates for each question, of which at least one is an answer.

    Questions are the first axis, and signals the last.
    """

    signals: Floats
    facts: Floats
    # False where a question has fewer candidates than there is room for.
    is_real: Mask
    is_answer: Mask
    # How many items each user went on to want, whether they are candidates or not.
    wanted: Integers

    def rows(self, kept: Mask | Positions) -> Self:
        """Only those questions."""
        return type(self)(
            self.signals[kept],
            self.facts[kept],
            self.is_real[kept],
            self.is_answer[kept],
            self.wanted[kept],
        )

    def scores(self, weights: Floats) -> Floats:
        """Questions × candidates."""
        flat = self.signals.reshape(-1, len(weights)) @ weights.astype(np.float32)
        return np.where(self.is_real, flat.reshape(self.is_real.shape), -np.inf)

    def leaders(self, weights: Floats, count: int = LEADERS) -> Self:
        """With only the best candidates under these weights, where an answer is among those."""
        cells = np.arange(len(self.wanted))[:, None], _best_places(self.scores(weights), count)
        signals, is_real, is_answer = (
            self.signals[cells],
            self.is_real[cells],
            self.is_answer[cells],
        )
        leaders = self._replace(signals=signals, is_real=is_real, is_answer=is_answer)
        return leaders.rows(np.flatnonzero(is_answer.any(axis=1)))

    def marks(self, weights: Floats) -> Floats:
        """Each question's NDCG at 10 under these weights."""
        places = _best_places(self.scores(weights), len(GAINS))
        hits = np.take_along_axis(self.is_answer, places, axis=1)
        return np.asarray(hits @ GAINS[: hits.shape[1]] / self._best_gains)

    @property
    def targets(self) -> Floats:
        """How much each answer counts. A question counts as much as it can add to its NDCG."""
        hits = self.is_answer.sum(axis=1)
        worth = np.minimum(hits, len(GAINS)) / self._best_gains
        return np.asarray(self.is_answer * (worth / worth.mean() / hits)[:, None], np.float32)

    @property
    def _best_gains(self) -> Floats:
        return np.asarray(GAINS.cumsum()[self.wanted.clip(max=len(GAINS)) - 1])


def _best_places(scores: Floats, count: int) -> Positions:
    return np.argsort(-scores, axis=1)[:, :count]


def _chances(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def among_leaders(sample: Sample, weights: Floats, costs: Floats) -> Floats:
    """The weights, corrected for the candidates that they put first."""
    return regress(sample.leaders(weights), weights, costs)


def calibrated(sample: Sample, prior: Floats) -> Floats:
    """The prior, times the one factor that fits best."""
    # A prior may order the items well and yet be too sure of itself. If that were left to the
    # single weights, they would mend it by bending that order.
    as_one = sample._replace(signals=sample.signals @ prior[:, None].astype(np.float32))
    return prior * max(regress(as_one, np.ones(1), np.ones(1)).item(), LEAST_SURENESS)


def cost_of_leaving_out(
    sample: Sample, weights: Floats, prior: Floats, costs: Floats
) -> Callable[[Mask], float]:
    """For any of the signals: how far the log-likelihood falls if the others must do without them.

    The weights are those that `regress` gave. It takes the likelihood for a parabola around them,
    as Wald's test does, which is close where the fall is small enough to be in doubt.
    """
    slope, curvature = _derivatives(sample, _chances(sample.scores(weights)))

    def fall(is_left_out: Mask) -> float:
        step, kept = -weights * is_left_out, ~is_left_out
        pull = slope + curvature @ step + costs * (weights - prior)
        step[kept] = -np.linalg.solve((curvature + np.diag(costs))[kept][:, kept], pull[kept])
        return float(slope @ step + step @ curvature @ step / 2)

    return fall


def _derivatives(sample: Sample, chances: Floats) -> tuple[Floats, Floats]:
    """The first and the second of the loss, by the weights that gave those chances."""
    signals, targets = sample.signals, sample.targets
    flat, worth = signals.reshape(-1, signals.shape[2]), targets.sum(axis=1, keepdims=True)
    means = (chances[:, None] @ signals)[:, 0] * np.sqrt(worth)
    spread = np.sqrt(chances * worth).reshape(-1, 1) * flat
    return (chances * worth - targets).ravel() @ flat, spread.T @ spread - means.T @ means


def regress(sample: Sample, prior: Floats, costs: Floats, guess: Floats | None = None) -> Floats:
    """The weights under which the answers are likeliest, near the prior, by Newton's method.

    A cost is what the log-likelihood must gain for a weight to move by √2. A good `guess` only
    saves steps.
    """
    if not len(sample.wanted):
        return prior
    targets = sample.targets

    def loss_and_chances(weights: Floats) -> tuple[float, Floats]:
        chances = _chances(sample.scores(weights))
        misfit = -float(np.vdot(targets, np.log(chances + 1e-30)))
        return misfit + float(costs @ (weights - prior) ** 2) / 2, chances

    weights = prior if guess is None else guess
    loss, chances = loss_and_chances(weights)
    for _ in range(30):
        slope, curvature = _derivatives(sample, chances)
        step = np.linalg.solve(curvature + np.diag(costs), slope + costs * (weights - prior))
        while (tried := loss_and_chances(weights - step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        gain, weights, (loss, chances) = loss - tried[0], weights - step, tried
        if gain < 0.5:
            break
    return weights


def fit_ranker(sample: Sample, signals: Sequence[Signal], weights: Floats, seed: int) -> Ranker:
    """With those weights, and a hidden layer if there are enough questions."""
    leaders = sample.leaders(weights, HIDDEN_LEADERS)
    layer = _Hidden(*(np.zeros(shape, "f4") for shape in ((0, len(signals)), (0, FACTS + 1), 0)))
    if len(leaders.wanted) >= FEWEST_FOR_HIDDEN:
        layer = _fit_hidden(leaders, weights, np.random.default_rng(seed))
    units = np.vstack([weights, layer.of_signals], dtype=np.float32)
    of_facts = np.pad(layer.of_facts, ((1, 0), (0, 0)))
    return Ranker(dict(zip(signals, units.T, strict=True)), of_facts, layer.output, is_fitted=True)


class _Hidden(NamedTuple):
    """A Ranker's hidden units while they are fitted."""

    of_signals: Floats
    of_facts: Floats
    output: Floats

    def activity(self, sample: Sample) -> Floats:
        """Questions × candidates × units."""
        flat = sample.signals.reshape(-1, sample.signals.shape[2]) @ self.of_signals.T
        starts = sample.facts @ self.of_facts[:, :-1].T + self.of_facts[:, -1]
        sums = flat.reshape(*sample.is_real.shape, len(self.output)) + starts[:, None]
        return np.asarray(np.maximum(sums, 0))

    def slopes(self, sample: Sample, plain_scores: Floats, targets: Floats) -> Self:
        """Of the loss, by backpropagation."""
        activity = self.activity(sample)
        chances = _chances(plain_scores + activity @ self.output)
        errors = chances * targets.sum(axis=1, keepdims=True) - targets
        of_sums = errors[..., None] * self.output * (activity > 0)
        with_ones = np.column_stack([sample.facts, np.ones(len(errors), np.float32)])
        return type(self)(
            np.tensordot(of_sums, sample.signals, axes=([0, 1], [0, 1])),
            of_sums.sum(axis=1).T @ with_ones,
            np.tensordot(errors, activity),
        )


def _fit_hidden(sample: Sample, weights: Floats, rng: np.random.Generator) -> _Hidden:
    """By Adam (Kingma and Ba), to correct the scores that those weights give."""
    plain_scores, targets = sample.scores(weights), sample.targets
    # It learns on signals of mean 0 and size 1, and that scaling is folded into the result.
    real = sample.signals[sample.is_real]
    centre, scale, usual = real.mean(axis=0), real.std(axis=0).clip(min=0.1), sample.facts.mean(0)
    sample = sample._replace(signals=(sample.signals - centre) / scale, facts=sample.facts - usual)
    drawn = rng.normal(0, 0.5 / np.sqrt(len(centre)), (HIDDEN_UNITS, len(centre)))
    layer = _Hidden(
        # A signal that never varies here must not gain a random meaning.
        (drawn * (np.ptp(real, axis=0) > 0)).astype(np.float32),
        np.zeros((HIDDEN_UNITS, FACTS + 1), np.float32),
        rng.normal(0, 0.03, HIDDEN_UNITS).astype(np.float32),
    )
    means, squares, averages = ([np.zeros_like(part) for part in layer] for _ in range(3))
    step = 0
    for _ in range(PASSES):
        order = rng.permutation(len(targets))
        for rows in np.array_split(order, len(order) // QUESTIONS_PER_STEP):
            step += 1
            slopes = layer.slopes(sample.rows(rows), plain_scores[rows], targets[rows])
            for part, slope, mean, square, average in zip(
                layer, slopes, means, squares, averages, strict=True
            ):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope**2 - square)
                size = np.sqrt(square / (1 - 0.999**step)) + 1e-4
                part -= LEARNING_RATE * (mean / size + DECAY * part)
                # The mean of the latest steps is steadier than any one of them.
                average += max(0.02, 1 / step) * (part - average)
    of_signals, of_facts, output = averages[0] / scale, averages[1], averages[2]
    of_facts[:, -1] -= of_signals @ centre + of_facts[:, :-1] @ usual
    return _Hidden(of_signals, of_facts, output)
