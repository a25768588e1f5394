"""The social data as sparse matrices, which each worker keeps until the data changes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from django.conf import settings
from django.db.models import Q

from osn_provider.models import Account, Follow, Link, Post, Reaction
from osn_provider.tables import SOCIAL
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr.vocabulary import Vocabulary
from ppsr_records import revisions
from ppsr_records.arrays import read_array

_PAIR = np.dtype((np.int64, 2))


@dataclass(frozen=True)
class Network:
    revision: int
    graph: SocialGraph
    # For each partner, the position in the graph of every consenting account, by its social id.
    links: dict[int, dict[str, int]]


_kept: Network | None = None


def current() -> Network:
    global _kept
    if _kept is None or _kept.revision != revisions.current()[SOCIAL]:
        _kept = None  # Frees the old matrices before the new ones are built.
        _kept = _read()
    return _kept


def _read() -> Network:
    with revisions.snapshot() as revision:
        accounts = Vocabulary.of(read_array(Account.objects.values_list("pk", flat=True), np.int64))
        position = {pk: index for index, pk in enumerate(accounts.ids.tolist())}

        def reactions(kind: str, positive: Q) -> np.ndarray:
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
        links: dict[int, dict[str, int]] = defaultdict(dict)
        for partner, social_id, account in Link.objects.values_list(
            "partner", "social_id", "account"
        ).iterator():
            links[partner][social_id] = position[account]
        return Network(revision[SOCIAL], SocialGraph(data, settings.PPSR_SIMILARITY), links)
