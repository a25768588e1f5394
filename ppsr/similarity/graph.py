"""Equations 12 to 16 of the PPSR paper, and a diffusion over the follow graph.

The paper's dense accounts × accounts matrices are never formed. One target's row takes a few
sparse products, each of which reads a stored entry at most once, even if the target is a hub.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from ppsr.arrays import Floats, Integers, Positions
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.keywords import keyword_vectors


@dataclass(frozen=True)
class SocialData:
    """What the provider knows, with each account named by its position, 0 to `accounts` - 1.

    A pair that is repeated counts once.
    """

    accounts: int
    follows: Integers
    """(follower, followee). Following oneself is ignored."""
    posts: Iterable[tuple[int, str]]
    """(author, text), iterated once."""
    likes: Integers
    """(account, post). A post's id is any integer."""
    comments: Integers
    """(account, post), the positive ones only."""
    reposts: Integers
    """(account, post), the positive ones only."""


class SocialGraph:
    """Built once from the provider's data, then asked about one target at a time.

    A similarity is a row: the target's value for every account, by position.
    """

    def __init__(self, data: SocialData, config: SimilarityConfig) -> None:
        self._config = config
        self._accounts = data.accounts
        follows = _follow_matrix(data.follows, data.accounts)
        self._keywords = _Overlaps(keyword_vectors(data.posts, data.accounts))
        self._followees = _Overlaps(_unit_rows(follows))
        self._friends = _Overlaps(_unit_rows(follows.multiply(follows.T)))
        self._likes = _Overlaps(_reaction_matrix(data.likes, data.accounts))
        self._comments = _Overlaps(_reaction_matrix(data.comments, data.accounts))
        self._reposts = _Overlaps(_reaction_matrix(data.reposts, data.accounts))
        self._ties = _degree_normalised(follows.maximum(follows.T))

    def similarities(self, target: int) -> Floats:
        """Equation 16 plus the diffusion. The target is not its own neighbour, so it gets 0."""
        if not 0 <= target < self._accounts:
            raise IndexError(f"no account at position {target} of {self._accounts}")
        row = self.profile_similarity(target)
        row += self._config.diffusion_weight * self.diffusion(target)
        row[target] = 0
        return row

    def publication_similarity(self, target: int) -> Floats:
        """Equation 12: the cosine between TF-IDF vectors of posts."""
        return self._keywords.dot(target)

    def connection_similarity(self, target: int) -> Floats:
        """Equation 14: the cosines between sets of followees, and between sets of friends."""
        config = self._config
        followees, friends = self._followees.dot(target), self._friends.dot(target)
        return np.asarray(config.follow_weight * followees + config.friend_weight * friends)

    def interaction_similarity(self, target: int) -> Floats:
        """Equation 15: how much of what the target reacted to each account also reacted to."""
        config = self._config
        return np.asarray(
            config.like_weight * self._likes.share(target)
            + config.comment_weight * self._comments.share(target)
            + config.repost_weight * self._reposts.share(target)
        )

    def profile_similarity(self, target: int) -> Floats:
        """Equation 16: the weighted sum of equations 12, 14 and 15."""
        config = self._config
        return np.asarray(
            config.publication_weight * self.publication_similarity(target)
            + config.connection_weight * self.connection_similarity(target)
            + config.interaction_weight * self.interaction_similarity(target)
        )

    def diffusion(self, target: int) -> Floats:
        """Closeness in the follow graph. This term is not in the paper.

        Equation 14 is blind to a follow between the two accounts themselves. This sums
        damping^(k-1) · A^k over steps k, where A is the undirected, degree-normalised graph.
        """
        reached = np.zeros(self._accounts)
        reached[target] = 1
        closeness = np.zeros(self._accounts)
        for step in range(self._config.diffusion_steps):
            # The first steps reach few accounts, and then only those rows need reading.
            near = np.flatnonzero(reached)
            is_local = len(near) < self._accounts / 5
            reached = reached[near] @ self._ties[near] if is_local else self._ties @ reached
            closeness += self._config.diffusion_damping**step * reached
        return closeness

    def tied_to(self, target: int) -> Positions:
        """The positions of the accounts that follow the target, or that it follows."""
        return np.asarray(self._ties[[target]].indices, np.intp)


class _Overlaps:
    """Single rows of M·Mᵀ, for a sparse M with a row for each account."""

    def __init__(self, matrix: csr_array) -> None:
        self._by_account = matrix
        self._by_column = matrix.T.tocsr()

    def dot(self, target: int) -> Floats:
        return np.ravel((self._by_account[[target]] @ self._by_column).toarray())

    def share(self, target: int) -> Floats:
        """The row over its diagonal entry, with 0/0 as 0."""
        row = self.dot(target)
        return row / (row[target] or 1)


def _follow_matrix(follows: Integers, accounts: int) -> csr_array:
    """Equation 13: R[i, j] is 1 if i follows j."""
    follower, followee = follows[follows[:, 0] != follows[:, 1]].T
    return _indicator(follower, followee, (accounts, accounts))


def _reaction_matrix(reactions: Integers, accounts: int) -> csr_array:
    posts, columns = np.unique(reactions[:, 1], return_inverse=True)
    return _indicator(reactions[:, 0], columns, (accounts, len(posts)))


def _indicator(rows: Integers, columns: Integers, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=shape).sign()


def _unit_rows(indicator: csr_array) -> csr_array:
    return _inverse_root_degrees(indicator) @ indicator


def _degree_normalised(ties: csr_array) -> csr_array:
    """D^-½ · A · D^-½, so that a path through a hub counts for little."""
    scale = _inverse_root_degrees(ties)
    return scale @ ties @ scale


def _inverse_root_degrees(indicator: csr_array) -> csr_array:
    return diags_array(indicator.sum(axis=1).clip(min=1) ** -0.5, format="csr")
