"""The sources' names, and their weights before training has measured any."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from ppsr.arrays import Floats
from ppsr.feedback import Taste
from ppsr.ranking import timing
from ppsr.ranking.timing import NEXT, RELATED, REPEAT, TOGETHER
from ppsr.ranking.timing import POPULAR as POPULAR

SOCIAL = "social"
COLLABORATIVE = "collaborative"
CLUSTER = "cluster"
TRENDING = "trending"
SOURCES = (SOCIAL, COLLABORATIVE, CLUSTER, POPULAR)
Scorer = Callable[[Taste], Floats]


@dataclass(frozen=True)
class FurtherSource:
    """A source that lives outside the model."""

    scorer: Scorer
    # Its weight with no history and with a long one, until training has measured it.
    prior: tuple[float, float]


Further = Mapping[str, FurtherSource]
NO_FURTHER: Further = MappingProxyType({})


# The numbers of likes at which weights are picked. Those in between are interpolated.
LENGTHS = (0, 1, 3, 10, 25)
_KNOTS = np.log1p(LENGTHS)


@dataclass(frozen=True)
class Blend:
    """For each source, a row of weights for users without a social list and one for those with.

    They differ because the list does most of popularity's work.
    """

    weights: Mapping[str, Floats]

    def for_taste(self, taste: Taste) -> dict[str, float]:
        """Each source's weight for this user, interpolated by their number of likes."""
        place, row = np.log1p(taste.length), int(len(taste.social) > 0)
        return {
            name: float(np.interp(place, _KNOTS, rows[row])) for name, rows in self.weights.items()
        }

    def including(self, further: Further) -> "Blend":
        """With its prior weight for each of these sources that training has not weighed."""
        priors = {
            name: np.tile(np.interp(_KNOTS, _KNOTS[[0, -1]], source.prior), (2, 1))
            for name, source in further.items()
            if name not in self.weights
        }
        return Blend({**self.weights, **priors})


# What serves until there is evidence, and what scant evidence is shrunk towards.
PRIOR = Blend(
    {
        SOCIAL: np.array([[0.0, 0.00, 0.00, 0.00, 0.00], [0.95, 0.57, 0.41, 0.19, 0.05]]),
        COLLABORATIVE: np.array([[0.0, 0.40, 0.60, 0.70, 0.76], [0.00, 0.29, 0.43, 0.59, 0.74]]),
        CLUSTER: np.array([[0.0, 0.20, 0.22, 0.24, 0.22], [0.00, 0.11, 0.14, 0.21, 0.20]]),
        POPULAR: np.array([[1.0, 0.40, 0.18, 0.06, 0.02], [0.05, 0.03, 0.02, 0.01, 0.01]]),
    }
)


def prior_weights(question: str, further: Further) -> dict[str, Floats]:
    """Like PRIOR, for feedback with times: the weights of the signals that this question has."""
    is_new = question == timing.NO_HISTORY
    has_recent = question in (timing.CART, timing.SESSION)
    usual = np.array([0.8, 0.3])
    weights = {
        POPULAR: np.array([0.1, 0.225, 0.225, 0.05]) * (1.6 if is_new else 1),
        SOCIAL: usual * (3 if is_new else 1.5),
        **{name: usual * 3 * source.prior[not is_new] for name, source in further.items()},
    }
    if not is_new:
        weights |= {COLLABORATIVE: usual, CLUSTER: usual, NEXT: usual * (1 if has_recent else 0.3)}
    if has_recent:
        weights |= dict.fromkeys((TOGETHER, f"{NEXT}.any", f"{CLUSTER}.recent"), usual)
    if not is_new and question != timing.SESSION:
        weights[RELATED] = usual
    if question in (timing.NEXT_ORDER, timing.CART):
        weights[REPEAT] = timing.REPEAT_PRIOR
    return weights
