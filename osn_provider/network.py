"""The social data as sparse matrices, which each worker keeps. They hold no ids or texts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from django.conf import settings
from django.db.models import Q

from osn_provider.models import Account, Follow, Link, Partner, Post, Reaction
from osn_provider.tables import LINKS, SOCIAL
from ppsr.arrays import Floats, Integers, Positions, PrimaryKeys
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import queries, revisions
from ppsr_party.records.revisions import read_array

# A busy network changes all the time. Matrices that took over a second to build may fall behind it
# for this many times as long, which bounds the share of a worker's time that goes on rebuilding.
STALENESS = 20
_PAIR = np.dtype((np.int64, 2))
# Packed into one value, which is many times quicker to fetch than a row for each link.
_LINKED = f"""
    SELECT COALESCE(string_agg(int8send(account_id), ''), '')
    FROM {Link._meta.db_table} WHERE partner_id = %s
"""


class Network:
    """The network as it counts for one partner."""

    def __init__(self, accounts: Vocabulary, graph: SocialGraph) -> None:
        self._accounts, self._graph = accounts, graph
        self._links_revision: int | None = None
        # The accounts that were last asked about, which are the panel, and their positions.
        self._panel: PrimaryKeys = np.zeros(0, np.int64)
        self._panel_positions: Positions = np.zeros(0, np.intp)

    def read_links(self, partner: Partner) -> None:
        """Catches up with the partner's links, if any link has changed."""
        # Read first, so that a link which changes meanwhile leaves this revision behind.
        revision = revisions.current()[LINKS.topic]
        if revision != self._links_revision:
            ((packed,),) = queries.fetch(_LINKED, partner.pk)
            linked = self._accounts.known_positions(np.sort(np.frombuffer(packed, ">i8")))
            self._graph, self._links_revision = self._graph.with_links(linked), revision

    def similarities(self, targets: Sequence[int], accounts: PrimaryKeys) -> Iterator[Floats]:
        """Between each target and the accounts, by primary key. An unknown one is like nobody."""
        if not np.array_equal(accounts, self._panel):
            self._panel, self._panel_positions = accounts.copy(), self._accounts.positions(accounts)
        others = self._panel_positions
        for target in self._accounts.positions(targets).tolist():
            if target < 0:
                yield np.zeros(len(accounts))
            else:
                yield np.where(others >= 0, self._graph.similarities(target)[others], 0)


@dataclass(frozen=True)
class _Matrices:
    """What all partners share. It may fall behind the data, but never behind the links."""

    revision: int
    accounts: Vocabulary
    # With nobody linked.
    graph: SocialGraph
    good_until: float
    by_partner: dict[int, Network] = field(default_factory=dict)

    def serves(self, targets: Sequence[int]) -> bool:
        if self.revision == revisions.current()[SOCIAL]:
            return True
        return time.monotonic() < self.good_until and all(self.accounts.positions(targets) >= 0)

    def network_for(self, partner: Partner) -> Network:
        if partner.pk not in self.by_partner:
            self.by_partner[partner.pk] = Network(self.accounts, self.graph)
        network = self.by_partner[partner.pk]
        network.read_links(partner)
        return network


_kept: _Matrices | None = None


def current(targets: Sequence[int], partner: Partner) -> Network:
    """The network under the partner's links as they are now.

    The rest is read again if it is too old, or does not know those accounts.
    """
    global _kept
    if _kept is None or not _kept.serves(targets):
        _kept = None  # Frees the old matrices before the new ones are built.
        _kept = _read()
    return _kept.network_for(partner)


def _read() -> _Matrices:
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
        graph = SocialGraph(data, settings.PPSR_SIMILARITY, linked=np.zeros(0, np.intp))
    took = time.monotonic() - started
    return _Matrices(revision[SOCIAL], accounts, graph, started + STALENESS * took * (took > 1))
