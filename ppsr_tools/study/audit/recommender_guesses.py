"""A curious recommender's estimators of the provider's weights, from what comes back to it."""

from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import expit
from sklearn.preprocessing import normalize

from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.terms import LARGEST_WEIGHT
from ppsr.exchange.weights import weigh

_REHEARSALS = 100
_LIST_STEPS, _MOMENTUM = 40, 0.7
# How far, in units of degree, the fit may miss a list before it bends the weights to it.
_SLACK = 20
_RANKING_STEPS = 60


@dataclass(frozen=True)
class Lists:
    """What the recommender holds after its exchanges: repeats × targets × candidates."""

    is_listed: np.ndarray
    # From 0. A candidate that is not listed has the place just past the list's end.
    places: np.ndarray
    noise: np.ndarray


def shared_taste(preferences: csc_array, members: np.ndarray) -> np.ndarray:
    """The cosine between these members' preferences and every member's. It needs no exchange."""
    unit = normalize(csr_array(preferences, dtype=float))
    return (unit[members] @ unit.T).toarray()


class ListFitter:
    """Finds the most even weights under which the noisy degrees would have given these lists."""

    def __init__(self, preferences: csc_array, blinding: BlindingConfig, source: Random) -> None:
        self._largest = blinding.largest_preference
        self._preferences = csr_array(preferences / self._largest, dtype=np.float32)
        # A list has no values, so the degree to expect at each place comes from rehearsals on the
        # recommender's own data. Real neighbours are less alike than the members with the closest
        # taste, and more alike than random ones, so it takes half of each.
        rng = np.random.default_rng(source.getrandbits(64))
        members = preferences.shape[0]
        everyone = np.ones(members, dtype=bool)
        tastes = shared_taste(preferences, rng.integers(members, size=_REHEARSALS))
        alike = np.array([weigh(taste, everyone, source) for taste in tastes])
        degrees = np.vstack([alike, rng.permuted(alike, axis=1)]) @ self._preferences
        degrees += rng.laplace(0, float(blinding.noise_scale) / self._largest, degrees.shape)
        self._degree_by_place = np.sort(degrees)[:, ::-1].mean(axis=0).astype(np.float32)
        self._total_weight = int(alike[0].sum())

    def fit(self, lists: Lists) -> np.ndarray:
        """Targets × members, higher for those who probably weigh more.

        This is gradient ascent on the dual of a maximum-entropy problem. Each candidate pulls on
        the members who like it, until a listed one has the degree of its place, and no other
        would have made the list.
        """
        preferences = self._preferences
        wanted = self._degree_by_place.take(lists.places, mode="clip")
        wanted -= lists.noise / self._largest
        least_miss = np.where(lists.is_listed, np.inf, 0).astype(np.float32)
        listed_degrees = (wanted * lists.is_listed).max(axis=0)
        even = np.float32(np.log(self._total_weight / LARGEST_WEIGHT / preferences.shape[0]))
        step = self._stable_step(int(lists.places.max()))
        pulls, velocity = np.zeros((2, *wanted.shape[1:]), dtype=np.float32)
        for _ in range(_LIST_STEPS):
            weights = expit(pulls @ preferences.T + even)
            weights *= self._total_weight / weights.sum(axis=1, keepdims=True)
            degrees = weights @ preferences
            miss = np.minimum(wanted - degrees, least_miss).mean(axis=0)
            curvature = np.maximum(degrees, listed_degrees) + _SLACK
            velocity = _MOMENTUM * velocity + step * (miss - _SLACK * pulls) / curvature
            pulls += velocity
        return pulls @ preferences.T

    def _stable_step(self, list_length: int) -> float:
        """The more of the likely candidates a member likes, the more pulls add up on them."""
        likes = self._preferences[:, : 2 * list_length + 1].sum(axis=1)
        return min(0.2, float(likes.sum() / (likes @ likes)))


def fit_ranking(preferences: csr_array, ranking: np.ndarray) -> np.ndarray:
    """Similarities under which every item's degree would fall in the order of `ranking`.

    Each step hands the current degrees out again in that order, then moves the similarities
    towards them. Items with few likers count the most, since they say the most about each.
    """
    ranked = csr_array(preferences[:, ranking], dtype=float)
    telling = ranked.sum(axis=0) ** -2
    reach = ranked @ telling + 1e-12
    similarities = ranked @ (telling * np.linspace(1, 0, len(ranking)) ** 2) / reach + 1e-9
    by_item = ranked.T
    for _ in range(_RANKING_STEPS):
        degrees = by_item @ similarities
        similarities *= ranked @ (telling * np.sort(degrees)[::-1] / degrees) / reach
        similarities += 1e-9
    return similarities
