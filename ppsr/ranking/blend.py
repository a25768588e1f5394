"""How much each source counts, by the length of the user's history."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppsr.ranking.picks import CLUSTER, COLLABORATIVE, POPULAR, SOCIAL
from ppsr.ranking.taste import Further, Taste

# The numbers of likes at which weights are picked. Those in between are interpolated.
LENGTHS = (0, 1, 3, 10, 25)
_KNOTS = np.log1p(LENGTHS)


@dataclass(frozen=True)
class Blend:
    """For each source, a row of weights for users without a social list and one for those with.

    They differ because the list does most of popularity's work.
    """

    weights: Mapping[str, np.ndarray]

    def for_taste(self, taste: Taste) -> dict[str, float]:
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
