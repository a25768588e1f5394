"""Telling from one upload whether a person whose likes are known is among its users."""

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.utils.extmath import randomized_svd

from ppsr.federation.codes import positions
from ppsr.federation.data import Holdings
from ppsr.federation.estimates import Excess, spreads
from ppsr.federation.extraction import extract
from ppsr.federation.fusion import fuse
from ppsr.federation.terms import MOST_CORE_ITEMS

# How many directions of common taste are taken out first. The attacker gets the best of these.
RANKS = (0, 8, 32)


def detection(
    member: Holdings, outsiders: Holdings, random: np.random.Generator
) -> tuple[float, float]:
    """The AUC on exact counts, and on an upload.

    A member's own likes add one to every pair of them, beyond what common tastes explain. The
    attacker knows even which likes each person would contribute.
    """
    people = sparse.vstack([member.likes, outsiders.likes]).tocsr().astype(np.float32)
    is_member = np.arange(people.shape[0]) < member.users

    likes = member.likes.sum(axis=0)
    items = np.argsort(-likes, kind="stable")[:MOST_CORE_ITEMS]
    both = (member.likes[:, items].T @ member.likes[:, items]).toarray()
    excess = both - np.outer(likes[items], likes[items]) / member.users
    exact = _auc(excess, np.sqrt(likes[items] + 1), people[:, items], is_member)

    graph = fuse({"member": extract(member, random.bytes)})
    core = positions(member.items, graph.items[graph.core])
    return exact, _auc(Excess.of_pairs(graph).likes, spreads(graph), people[:, core], is_member)


def _auc(
    excess: np.ndarray, spread: np.ndarray, people: sparse.csr_array, is_member: np.ndarray
) -> float:
    scaled = (excess / np.outer(spread, spread)).astype(np.float32)
    np.fill_diagonal(scaled, 0)
    left, values, right = randomized_svd(scaled, min(max(RANKS), len(scaled)), random_state=0)
    weighed = people.multiply(1 / spread).tocsr()
    sizes = weighed.power(2).sum(axis=1) + 1e-9
    found = []
    for rank in RANKS:
        residual = scaled - (left[:, :rank] * values[:rank]) @ right[:rank]
        np.fill_diagonal(residual, 0)
        evidence = weighed.multiply(weighed @ residual).sum(axis=1) / sizes
        found.append(roc_auc_score(is_member, evidence))
    return float(max(found))
