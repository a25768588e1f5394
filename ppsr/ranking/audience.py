"""Who is likely to want an item: those who have lately wanted the items most like it."""

import numpy as np

from ppsr.arrays import Floats, Positions, PrimaryKeys, Records
from ppsr.item_models import NOTHING, Sparse, distinct
from ppsr.ranking import times
from ppsr.ranking.model import Model
from ppsr.ranking.scores import top
from ppsr.ranking.sources.attributes import Attributes
from ppsr.ranking.sources.base import scaled

MOST_ALIKE = 500
# What sharing every attribute adds to a likeness of up to 1 in content.
ATTRIBUTES_WEIGHT = 0.5
# A likeness is raised to this power, so that a few close items outweigh many distant ones.
SHARPNESS = 3
HALF_LIFE_DAYS = 60


def alike(model: Model, item: int) -> Sparse:
    """The other items that are most like this one, each with a weight of up to 1."""
    if (clusters := model.clusters) is None:
        return NOTHING
    own = np.array([item])
    by_words, linked = clusters.resembling(own), clusters.links.affinity((own, np.ones(1)))
    others = distinct(np.append(by_words.items[top(by_words.values, MOST_ALIKE)], linked.items))
    others = others[others != item]
    likeness = scaled(clusters.likeness(own, others).sum(axis=(1, 2))) + linked.at(others)[0]
    if (attributes := model.source(Attributes)) is not None:
        likeness += ATTRIBUTES_WEIGHT * attributes.likeness(own, others).mean(axis=(0, 1))
    best = np.sort(top(likeness, MOST_ALIKE, above=0))
    return Sparse(others[best], scaled(likeness[best]) ** SHARPNESS)


def interest(actions: Records, items: Positions, weights: Sparse) -> tuple[PrimaryKeys, Floats]:
    """The users of the actions, and how much each has lately wanted the weighted items.

    `items` has the position of each action's. Only a user's strongest action on an item counts.
    """
    if not len(actions):
        return actions["user"], np.zeros(0)
    values = times.faded(actions, HALF_LIFE_DAYS) * weights.at(items)
    order = np.lexsort((values, items, actions["user"]))
    users, items, values = actions["user"][order], items[order], values[order]
    is_strongest = np.append((np.diff(users) != 0) | (np.diff(items) != 0), True)
    found, places = np.unique(users, return_inverse=True)
    return found, np.bincount(places, values * is_strongest).astype(float)
