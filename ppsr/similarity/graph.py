"""Equations 12 to 16 of the PPSR paper, and a diffusion over the follow graph.

The paper's dense accounts × accounts matrices are never formed. One target's row takes a few
sparse products, each of which reads a stored entry at most once, even if the target is a hub.

Only what a linked account did counts. The matrices hold what everyone did, and the links are
applied when a row is asked for. So partners share them, and a change of links rebuilds none.
Nor does a change in what the target did, since a row can also be made from an `Activity`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.keywords import inverse_frequencies, term_frequencies, term_row
from ppsr.vocabulary import Vocabulary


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


@dataclass(frozen=True)
class Activity:
    """What one linked account has done, which may be newer than the graph. Nothing repeats."""

    position: int
    """-1 if the graph does not have the account."""
    followees: Positions
    """Without the account itself, and with a -1 for each one that the graph does not have."""
    posts: Sequence[str]
    likes: Sequence[int]
    """Posts' ids, here and below, as in `SocialData`."""
    comments: Sequence[int]
    reposts: Sequence[int]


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
        self._follows = _Follows(follows)
        self._friends = follows.multiply(follows.T).sorted_indices()
        terms, self._words = term_frequencies(data.posts, data.accounts)
        self._squared_terms, self._terms_by_word = terms.power(2), terms.T.tocsr()
        self._likes = _Reactions(data.likes, data.accounts)
        self._comments = _Reactions(data.comments, data.accounts)
        self._reposts = _Reactions(data.reposts, data.accounts)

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
        self._follower_counts = recounted(self._follower_counts, self._follows.by_follower)
        self._friend_counts = recounted(self._friend_counts, self._friends)
        self._word_users = recounted(self._word_users, self._squared_terms)

        followees = counted * np.diff(self._follows.by_follower.indptr)
        friends = counted * self._friend_counts
        self._followee_scale = _inverse_root(followees)
        self._friend_scale = _inverse_root(friends)
        self._tie_counts = followees + self._follower_counts - friends
        self._tie_scale = _inverse_root(self._tie_counts)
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

    def similarities_of(self, activity: Activity) -> Floats:
        """As `similarities`, with that activity in the place of what the graph has of the account.

        A graph that was built with it gives the same, but for the words' rarity, which stays.
        """
        config, target = self._config, activity.position
        if target >= 0 and not self._counted[target]:
            return self.similarities(target)
        followees = activity.followees[activity.followees >= 0]
        follows = self._marked(followees)
        followers = self._counted & self._marked(_columns(self._follows.by_followee, target))
        old_follows = self._marked(_columns(self._follows.by_follower, target))

        friends = np.flatnonzero(follows & followers)
        friend_counts = self._friend_counts + (follows & followers) - (old_follows & followers)
        connection = self._connection(
            followees,
            len(activity.followees),
            friends,
            _inverse_root(self._counted * friend_counts),
        )
        interaction = self._interaction(
            self._likes.share_of(activity.likes),
            self._comments.share_of(activity.comments),
            self._reposts.share_of(activity.reposts),
        )
        publication = self._publication(*term_row(activity.posts, self._words))
        row = self._profile(publication, connection, interaction)
        row += config.diffusion_weight * self._diffusion_with_ties(
            target,
            ties=follows | followers,
            old_ties=old_follows | followers,
            strangers=len(activity.followees) - len(followees),
        )
        if target >= 0:
            row[target] = 0
        return row

    def publication_similarity(self, target: int) -> Floats:
        """Equation 12: the cosine between TF-IDF vectors of posts."""
        words, squares = _row(self._squared_terms, target)
        return bool(self._counted[target]) * self._publication(words, np.sqrt(squares))

    def connection_similarity(self, target: int) -> Floats:
        """Equation 14: the cosines between sets of followees, and between sets of friends."""
        followees = _columns(self._follows.by_follower, target)
        # A friendship takes a follow from each side, so both sides have to count.
        mutual = _columns(self._friends, target)
        friends = mutual[self._counted[mutual]]
        row = self._connection(followees, len(followees), friends, self._friend_scale)
        return bool(self._counted[target]) * row

    def interaction_similarity(self, target: int) -> Floats:
        """Equation 15: how much of what the target reacted to each account also reacted to."""
        shares = (kind.share(target) for kind in (self._likes, self._comments, self._reposts))
        return bool(self._counted[target]) * self._interaction(*shares)

    def profile_similarity(self, target: int) -> Floats:
        """Equation 16: the weighted sum of equations 12, 14 and 15."""
        return self._profile(
            self.publication_similarity(target),
            self.connection_similarity(target),
            self.interaction_similarity(target),
        )

    def diffusion(self, target: int) -> Floats:
        """Closeness in the follow graph. This term is not in the paper.

        Equation 14 is blind to a follow between the two accounts themselves. This sums
        damping^(k-1) · A^k over steps k, where A is the undirected graph of ties T, normalised
        as D^-½ · T · D^-½ so that a path through a hub counts for little.
        """
        return self._diffuse(target, self._tie_scale, self._along_ties)

    def tied_to(self, target: int) -> Positions:
        """The positions of the accounts that a follow which counts joins to the target."""
        return np.flatnonzero(self._along_ties(1.0 * (np.arange(self._accounts) == target)))

    def _publication(self, words: Positions, weights: Floats) -> Floats:
        weighted = weights * self._squared_idf[words]
        products = weighted @ self._terms_by_word[words]
        return _cosines(products, self._keyword_scale, math.fsum(weighted * weights))

    def _connection(
        self, followees: Positions, followee_count: int, friends: Positions, friend_scale: Floats
    ) -> Floats:
        shared_followees = _sum_of_rows(self._follows.by_followee, followees)
        by_followees = _cosines(shared_followees, self._followee_scale, followee_count)
        by_friends = _cosines(_sum_of_rows(self._friends, friends), friend_scale, len(friends))
        config = self._config
        return np.asarray(config.follow_weight * by_followees + config.friend_weight * by_friends)

    def _interaction(self, likes: Floats, comments: Floats, reposts: Floats) -> Floats:
        config = self._config
        shares = (
            config.like_weight * likes
            + config.comment_weight * comments
            + config.repost_weight * reposts
        )
        return np.asarray(self._counted * shares)

    def _profile(self, publication: Floats, connection: Floats, interaction: Floats) -> Floats:
        config = self._config
        return np.asarray(
            config.publication_weight * publication
            + config.connection_weight * connection
            + config.interaction_weight * interaction
        )

    def _diffuse(self, start: int, scale: Floats, along_ties: Callable[[Floats], Floats]) -> Floats:
        reached = np.zeros(len(scale))
        reached[start] = 1
        closeness = np.zeros(len(scale))
        for step in range(self._config.diffusion_steps):
            reached = scale * along_ties(scale * reached)
            closeness += self._config.diffusion_damping**step * reached
        return closeness

    def _diffusion_with_ties(
        self, target: int, *, ties: Mask, old_ties: Mask, strangers: int
    ) -> Floats:
        """The diffusion from a target whose ties have changed.

        Its old place is cut off, and two are added at the end. The first stands for all of its
        followees that the graph does not have, whose only tie is to it. The second is its own.
        """
        new_row = np.append(ties, [strangers, 0]).astype(float)
        tie_counts = np.append(self._tie_counts + ties - old_ties, [strangers, new_row.sum()])
        if target >= 0:
            tie_counts[target] = 0

        def along_ties(values: Floats) -> Floats:
            to_target = np.sum(new_row * values)
            reached = np.append(self._along_ties(values[:-2]), [0, to_target])
            return np.asarray(reached + new_row * values[-1])

        return self._diffuse(-1, _inverse_root(tie_counts), along_ties)[:-2]

    def _marked(self, positions: Positions) -> Mask:
        mask = np.zeros(self._accounts, bool)
        mask[positions] = True
        return mask

    def _along_ties(self, values: Floats) -> Floats:
        """T · values. Two accounts have one tie if either of them counts and follows the other."""
        counted, follows = self._counted, self._follows
        of_counted = counted * values
        from_followers = _product(of_counted, follows.by_follower, follows.by_followee)
        from_followees = _product(values, follows.by_followee, follows.by_follower)
        taken_twice = _product(of_counted, self._friends, self._friends)
        return np.asarray(from_followers + counted * (from_followees - taken_twice))


class _Follows:
    """The follow matrix, by follower and by followee."""

    def __init__(self, matrix: csr_array) -> None:
        self.by_follower = matrix
        self.by_followee = matrix.T.tocsr()


class _Reactions:
    """Who reacted to which post, in one way."""

    def __init__(self, reactions: Integers, accounts: int) -> None:
        posts, columns = np.unique(reactions[:, 1], return_inverse=True)
        self._posts = Vocabulary(posts.astype(np.int64))
        self._by_account = _indicator(reactions[:, 0], columns, (accounts, len(posts)))
        self._by_post = self._by_account.T.tocsr()

    def share(self, target: int) -> Floats:
        """`share_of` the posts that the account at that position reacted to."""
        return self.share_of(self._posts.pks[_columns(self._by_account, target)])

    def share_of(self, posts: Sequence[int] | Integers) -> Floats:
        """The share of those posts that each account reacted to, with 0/0 as 0."""
        return _sum_of_rows(self._by_post, self._posts.known_positions(posts)) / (len(posts) or 1)


def _follow_matrix(follows: Integers, accounts: int) -> csr_array:
    """Equation 13: R[i, j] is 1 if i follows j."""
    follower, followee = follows[follows[:, 0] != follows[:, 1]].T
    return _indicator(follower, followee, (accounts, accounts))


def _indicator(rows: Integers, columns: Integers, shape: tuple[int, int]) -> csr_array:
    # Narrow indices take less memory, and so less time to read.
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows)), places), shape=shape).sign()


def _row(matrix: csr_array, row: int) -> tuple[Positions, Floats]:
    """The columns and the values of one row's entries."""
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[entries], matrix.data[entries]


def _columns(matrix: csr_array, row: int) -> Positions:
    """The columns of one row's entries. The row -1 has none."""
    return _row(matrix, row)[0] if row >= 0 else np.zeros(0, np.intp)


def _sum_of_rows(matrix: csr_array, rows: Positions) -> Floats:
    return np.asarray(np.ones(len(rows)) @ matrix[rows])


def _product(values: Floats, matrix: csr_array, transposed: csr_array) -> Floats:
    """values · matrix. A diffusion's first steps reach few accounts, so they read few rows."""
    near = np.flatnonzero(values != 0)
    if len(near) < len(values) / 5:
        return np.asarray(values[near] @ matrix[near])
    return np.asarray(transposed @ values)


def _cosines(products: Floats, inverse_lengths: Floats, own_squared_length: float) -> Floats:
    return products * inverse_lengths / math.sqrt(own_squared_length or 1)


def _inverse_root(values: Floats | Integers) -> Floats:
    """1 ÷ √value, and 0 for 0."""
    return np.asarray((values > 0) / np.sqrt(values + (values == 0)))
