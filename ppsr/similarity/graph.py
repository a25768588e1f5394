"""Equations 12 to 16 of the PPSR paper, and a diffusion over the follow graph.

The paper's dense accounts × accounts matrices are never formed. One target's row takes a few
sparse products, each of which reads a stored entry at most once, even if the target is a hub.

Only what a linked account did counts. The matrices hold what everyone did, and the links are
applied when a row is asked for. So partners share them, and a change of links rebuilds none.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.keywords import inverse_frequencies, term_frequencies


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

    A similarity is a row: the target's value for every account, by position. `linked` has the
    positions of the accounts that have consented, if not all have.
    """

    def __init__(
        self, data: SocialData, config: SimilarityConfig, linked: Positions | None = None
    ) -> None:
        self._config = config
        self._accounts = data.accounts
        follows = _follow_matrix(data.follows, data.accounts)
        self._follows = _Overlaps(follows)
        self._friends = follows.multiply(follows.T).sorted_indices()
        terms = term_frequencies(data.posts, data.accounts)
        self._squared_terms, self._terms_by_word = terms.power(2), terms.T.tocsr()
        self._likes = _Overlaps(_reaction_matrix(data.likes, data.accounts))
        self._comments = _Overlaps(_reaction_matrix(data.comments, data.accounts))
        self._reposts = _Overlaps(_reaction_matrix(data.reposts, data.accounts))

        self._counted: Mask = np.zeros(data.accounts, bool)
        # Of the accounts that count: how many follow each account, are its friends, use each word.
        self._follower_counts: Integers = np.zeros(data.accounts, np.int64)
        self._friend_counts: Integers = np.zeros(data.accounts, np.int64)
        self._word_users: Integers = np.zeros(terms.shape[1], np.int64)
        self._count_only(np.arange(data.accounts) if linked is None else linked)

    def with_links(self, linked: Positions) -> "SocialGraph":
        """The same data under other links. It costs least when few of them differ."""
        graph = copy(self)
        graph._count_only(linked)
        return graph

    def _count_only(self, linked: Positions) -> None:
        """Sets all that depends on the links. Copies share the arrays, so none is written to."""
        counted = np.full(self._accounts, self._config.use_unlinked)
        counted[linked] = True
        joined = np.flatnonzero(counted & ~self._counted)
        left = np.flatnonzero(self._counted & ~counted)

        def recounted(counts: Integers, matrix: csr_array) -> Integers:
            counts = counts.copy()
            np.add.at(counts, matrix[joined].indices, 1)
            np.subtract.at(counts, matrix[left].indices, 1)
            return counts

        self._counted = counted
        self._follower_counts = recounted(self._follower_counts, self._follows.by_account)
        self._friend_counts = recounted(self._friend_counts, self._friends)
        self._word_users = recounted(self._word_users, self._squared_terms)

        followees = counted * np.diff(self._follows.by_account.indptr)
        friends = counted * self._friend_counts
        self._followee_scale = _inverse_root(followees)
        self._friend_scale = _inverse_root(friends)
        self._tie_scale = _inverse_root(followees + self._follower_counts - friends)
        self._squared_idf = inverse_frequencies(self._word_users, int(counted.sum())) ** 2
        self._keyword_scale = _inverse_root(counted * (self._squared_terms @ self._squared_idf))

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
        words, squares = _row(self._squared_terms, target)
        products = (np.sqrt(squares) * self._squared_idf[words]) @ self._terms_by_word[words]
        return _cosines(products, self._keyword_scale, target)

    def connection_similarity(self, target: int) -> Floats:
        """Equation 14: the cosines between sets of followees, and between sets of friends."""
        config = self._config
        followees = _cosines(self._follows.dot(target), self._followee_scale, target)
        # A friendship takes a follow from each side, so both sides have to count.
        theirs, _ = _row(self._friends, target)
        friends = _cosines(
            self._counted[theirs] @ self._friends[theirs], self._friend_scale, target
        )
        return np.asarray(config.follow_weight * followees + config.friend_weight * friends)

    def interaction_similarity(self, target: int) -> Floats:
        """Equation 15: how much of what the target reacted to each account also reacted to."""
        config = self._config
        shares = (
            config.like_weight * self._likes.share(target)
            + config.comment_weight * self._comments.share(target)
            + config.repost_weight * self._reposts.share(target)
        )
        return np.asarray(shares * (self._counted & self._counted[target]))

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
        damping^(k-1) · A^k over steps k, where A is the undirected graph of ties T, normalised
        as D^-½ · T · D^-½ so that a path through a hub counts for little.
        """
        reached = np.zeros(self._accounts)
        reached[target] = 1
        closeness = np.zeros(self._accounts)
        for step in range(self._config.diffusion_steps):
            reached = self._tie_scale * self._along_ties(self._tie_scale * reached)
            closeness += self._config.diffusion_damping**step * reached
        return closeness

    def tied_to(self, target: int) -> Positions:
        """The positions of the accounts that a follow which counts joins to the target."""
        return np.flatnonzero(self._along_ties(1.0 * (np.arange(self._accounts) == target)))

    def _along_ties(self, values: Floats) -> Floats:
        """T · values. Two accounts have one tie if either of them counts and follows the other."""
        counted, follows = self._counted, self._follows
        of_counted = counted * values
        from_followers = _product(of_counted, follows.by_account, follows.by_column)
        from_followees = _product(values, follows.by_column, follows.by_account)
        taken_twice = _product(of_counted, self._friends, self._friends)
        return np.asarray(from_followers + counted * (from_followees - taken_twice))


class _Overlaps:
    """Single rows of M·Mᵀ, for a sparse M with a row for each account."""

    def __init__(self, matrix: csr_array) -> None:
        self.by_account = matrix
        self.by_column = matrix.T.tocsr()

    def dot(self, target: int) -> Floats:
        columns, values = _row(self.by_account, target)
        return np.asarray(values @ self.by_column[columns])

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
    # Narrow indices take less memory, and so less time to read.
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows)), places), shape=shape).sign()


def _row(matrix: csr_array, row: int) -> tuple[Positions, Floats]:
    """The columns and the values of one row's entries."""
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[entries], matrix.data[entries]


def _product(values: Floats, matrix: csr_array, transposed: csr_array) -> Floats:
    """values · matrix. A diffusion's first steps reach few accounts, so they read few rows."""
    near = np.flatnonzero(values != 0)
    if len(near) < len(values) / 5:
        return np.asarray(values[near] @ matrix[near])
    return np.asarray(transposed @ values)


def _cosines(products: Floats, inverse_lengths: Floats, target: int) -> Floats:
    return np.asarray(products * inverse_lengths * inverse_lengths[target])


def _inverse_root(values: Floats | Integers) -> Floats:
    """1 ÷ √value, and 0 for 0."""
    return np.asarray((values > 0) / np.sqrt(values + (values == 0)))
