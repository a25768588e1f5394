"""The social data as sparse matrices, which each worker keeps. They hold no ids or texts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from django.conf import settings
from django.db.models import Q

from osn_provider.models import Account, Follow, Post, Reaction
from osn_provider.tables import SOCIAL
from ppsr.arrays import Floats, Integers, PrimaryKeys
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from ppsr_party.records.revisions import read_array

# A busy network changes all the time. Matrices that took over a second to build may fall behind it
# for this many times as long, which bounds the share of a worker's time that goes on rebuilding.
STALENESS = 20
_PAIR = np.dtype((np.int64, 2))


@dataclass(frozen=True)
class Network:
    revision: int
    accounts: Vocabulary
    graph: SocialGraph
    good_until: float

    def serves(self, targets: Sequence[int]) -> bool:
        if self.revision == revisions.current()[SOCIAL]:
            return True
        return time.monotonic() < self.good_until and all(self.accounts.positions(targets) >= 0)

    def similarities(self, targets: Sequence[int], accounts: PrimaryKeys) -> Iterator[Floats]:
        """Between each target and the accounts, by primary key. An unknown one is like nobody."""
        others = self.accounts.positions(accounts)
        for target in self.accounts.positions(targets).tolist():
            if target < 0:
                yield np.zeros(len(accounts))
            else:
                yield np.where(others >= 0, self.graph.similarities(target)[others], 0)


_kept: Network | None = None


def current(targets: Sequence[int]) -> Network:
    """The network, read again if it is too old or does not know those accounts."""
    global _kept
    if _kept is None or not _kept.serves(targets):
        _kept = None  # Frees the old matrices before the new ones are built.
        _kept = _read()
    return _kept


def _read() -> Network:
    started = time.monotonic()
    with revisions.snapshot() as revision:
        accounts = Vocabulary.of(read_array(Account.objects.values_list("pk", flat=True), np.int64))
        position = {pk: index for index, pk in enumerate(accounts.pks.tolist())}

        def reactions(kind: str, positive: Q) -> Integers:
            chosen = Reaction.objects.filter(positive, type=kind)
            pairs = read_array(chosen.values_list("account", "post"), _PAIR)
            pairs[:, 0] = accounts.positions(pairs[:, 0])
            return pairs

        follows = read_array(Follow.objects.values_list("follower", "followee"), _PAIR)
        posts = Post.objects.exclude(text="").values_list("account", "text").iterator()
        data = SocialData(
            accounts=len(accounts),
            follows=accounts.positions(follows),
            posts=((position[author], text) for author, text in posts),
            likes=reactions(Reaction.Type.LIKE, Q()),
            comments=reactions(Reaction.Type.COMMENT, Q(text_is_positive=True)),
            reposts=reactions(Reaction.Type.REPOST, Q(text_is_positive=True) | Q(text="")),
        )
        graph = SocialGraph(data, settings.PPSR_SIMILARITY)
    took = time.monotonic() - started
    return Network(revision[SOCIAL], accounts, graph, started + STALENESS * took * (took > 1))
