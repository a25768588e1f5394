"""A member's own data: as it is stored, and as it is counted. None of this leaves the member."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppsr.arrays import Positions
from ppsr.federation.codes import CODE, LABEL_CHARACTERS, Codes, Keys, Label
from ppsr.federation.terms import Feature, Terms, describe
from ppsr.feedback import Opinions


@dataclass(frozen=True)
class Item:
    id: str
    shared_id: str = ""
    title: str = ""
    hidden: bool = False


@dataclass(frozen=True)
class MemberData:
    user_ids: Sequence[str]
    features: Sequence[Mapping[str, Any]]
    items: Sequence[Item]
    # Its users and items are positions in the lists above.
    opinions: Opinions
    facts: Sequence[tuple[str, str, str]] = ()
    # The relations that, by the operator's word, tie an item to something that is no user.
    catalogue_relations: Collection[str] = ()


@dataclass(frozen=True, eq=False)
class CodedData:
    """The users who like anything, with their likes and features under codes."""

    terms: Terms
    keys: Keys
    # A keyed digest of each user's id, by which a draw remembers whom it has counted.
    user_digests: Codes
    # Ascending codes. Items with one shared_id are one item, and hidden ones are none.
    items: Codes
    labels: dict[int, Label]
    # users × items
    likes: sparse.csr_array
    features: dict[int, Feature]
    # Ascending rows of two feature codes. The group of a single feature has its code twice.
    groups: Codes
    # users × groups
    belongs: sparse.csr_array
    # Rows of (head, relation, tail) codes.
    facts: Codes
    # What each code stands for.
    names: dict[int, str]

    @classmethod
    def of(cls, data: MemberData, terms: Terms, keys: Keys) -> Self:
        """Codes the member's records under these terms and keys."""
        codes = np.array([keys.item(item.id, item.shared_id) for item in data.items], CODE)
        shown = np.array([not item.hidden for item in data.items], dtype=bool)
        items = np.unique(codes[shown])
        labels = _labels(data.items, codes)

        is_like = (data.opinions.likings > 0) & shown[data.opinions.items]
        users, rows = np.unique(data.opinions.users[is_like], return_inverse=True)
        columns = np.searchsorted(items, codes[data.opinions.items[is_like]])
        digests = np.array([keys.private("user", data.user_ids[user]) for user in users], CODE)
        likes = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(users), len(items)))

        held = [terms.features(data.features[user]) for user in users]
        coded = {feature: keys.feature(feature) for feature in set().union(*held)}
        groups, belongs = _groups([sorted(coded[feature] for feature in row) for row in held])
        facts, names = _facts(data, codes, keys)
        names |= {code: label.title or label.id for code, label in labels.items()}
        names |= {code: f"people {describe(feature)}" for feature, code in coded.items()}
        return cls(
            terms=terms,
            keys=keys,
            user_digests=digests,
            items=items,
            labels=labels,
            likes=likes.sign(),
            features={code: feature for feature, code in coded.items()},
            groups=groups,
            belongs=belongs,
            facts=facts,
            names=names,
        )

    @property
    def users(self) -> int:
        return int(self.likes.shape[0])

    def only(self, users: Positions) -> Self:
        """As if the member had no other users."""
        return replace(
            self,
            user_digests=self.user_digests[users],
            likes=self.likes[users],
            belongs=self.belongs[users],
        )


def _labels(items: Sequence[Item], codes: Codes) -> dict[int, Label]:
    """Of several items with one code, the first by id speaks for all."""
    by_id = sorted(zip(items, codes.tolist(), strict=True), key=lambda pair: pair[0].id)
    return {
        code: Label(item.id, item.shared_id, item.title[:LABEL_CHARACTERS])
        for item, code in reversed(by_id)
        if not item.hidden
    }


def _groups(users: list[list[int]]) -> tuple[np.ndarray, sparse.csr_array]:
    joined = [list(combinations_with_replacement(features, 2)) for features in users]
    column = {group: place for place, group in enumerate(sorted(set().union(*joined)))}
    columns = np.fromiter((column[group] for groups in joined for group in groups), np.int64)
    starts = np.cumsum([0, *map(len, joined)])
    belongs = sparse.csr_array(
        (np.ones(len(columns), dtype=np.int32), columns, starts), shape=(len(users), len(column))
    )
    return np.array(list(column), CODE).reshape(-1, 2), belongs


def _facts(data: MemberData, codes: Codes, keys: Keys) -> tuple[np.ndarray, dict[int, str]]:
    """The facts of the catalogue: those of an item, with one of its relations, and none hidden.

    The users' ids are not looked at, or the absence of (film, year, 1995) would show a user 1995.
    """
    node = dict(zip((item.id for item in data.items), codes.tolist(), strict=True))
    hidden = {item.id for item in data.items if item.hidden}
    facts = [
        (head, tie, tail)
        for head, tie, tail in data.facts
        if tie in data.catalogue_relations
        and (head in node or tail in node)
        and hidden.isdisjoint((head, tail))
    ]
    others = {name for head, _, tail in facts for name in (head, tail)} - node.keys()
    entity = {name: keys.entity(name) for name in others}
    relation = {name: keys.relation(name) for name in {fact[1] for fact in facts}}
    node |= entity
    coded = np.array([(node[head], relation[tie], node[tail]) for head, tie, tail in facts], CODE)
    names = {code: name for name, code in [*entity.items(), *relation.items()]}
    return coded.reshape(-1, 3), names
