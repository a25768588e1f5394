"""What a request may trade a ranking's scores against: variety, and a search's relevance."""

import numpy as np

from ppsr.arrays import Floats, Positions
from ppsr.clustering.clusters import Clusters
from ppsr.ranking.sources.base import SPREAD

# Variety chooses among so many of the best.
VARIED_AMONG = 100


def varied(clusters: Clusters, items: Positions, scores: Floats, variety: float) -> Positions:
    """An order of these items, which come best first, as indices into them.

    Each next item is the one with the best trade of its score against its likeness to those before
    it. That is from "The Use of MMR, Diversity-Based Reranking for Reordering Documents and
    Producing Summaries" (Carbonell and Goldstein).
    """
    head, scores = items[:VARIED_AMONG], scores[:VARIED_AMONG]
    if len(head) < 3:
        return np.arange(len(items))
    costs = variety * clusters.likeness_among(head)
    merits = (1 - variety) * (scores - scores[-1]) / max(scores[0] - scores[-1], 1e-30)
    order, gains = [0], merits - costs[0]
    while len(order) < len(head):
        gains[order[-1]] = -np.inf
        order.append(int(gains.argmax()))
        np.minimum(gains, merits - costs[order[-1]], out=gains)
    return np.append(order, np.arange(len(head), len(items)))


def shares_of(relevance: Floats) -> Floats:
    """A search engine's scores as shares of the best. If any is negative, they are logs."""
    if (relevance < 0).any():
        return np.asarray(np.exp(relevance - relevance.max()))
    return relevance / relevance.max() if relevance.any() else np.ones(len(relevance))


def with_relevance(scores: Floats, shares: Floats) -> Floats:
    """Each item keeps from half to all of its share of relevance, by its score for the user."""
    liking = (1 - (scores.max() - scores) / SPREAD).clip(min=0)
    return np.asarray(shares * (1 + liking) / 2)
