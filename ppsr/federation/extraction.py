"""From a member's own data to its upload: section 4.3.1 of the paper, with noise.

Every choice of what to include is made on noisy counts, and noise goes on empty cells too, so
that the presence of a cell says no more than its value.
"""

import secrets
from dataclasses import replace

import numpy as np

from ppsr.federation import terms
from ppsr.federation.codes import CODE, Keys
from ppsr.federation.data import CodedData, MemberData
from ppsr.federation.noise import Randomness, noised, without_small
from ppsr.federation.terms import FederationError, Terms
from ppsr.federation.upload import Upload


def extract(own: CodedData, randomness: Randomness = secrets.token_bytes) -> Upload:
    """Each call draws new noise, so only one result may ever leave the member."""
    users = int(noised(np.array([own.users]), randomness)[0])
    if own.users < terms.SMALLEST_GROUP or users < terms.SMALLEST_NOISY_GROUP:
        raise FederationError(
            f"An upload takes about {terms.SMALLEST_NOISY_GROUP} users who like something"
        )
    item_likes = without_small(noised(own.likes.sum(axis=0), randomness))
    items = _largest(item_likes, terms.MOST_ITEMS, at_least=0)
    core = _largest(item_likes[items], terms.MOST_CORE_ITEMS, at_least=terms.SMALLEST_CELL)

    exact_sizes = own.belongs.sum(axis=0)
    sizes = noised(exact_sizes, randomness) * (exact_sizes >= terms.SMALLEST_GROUP)
    groups = _largest(sizes, terms.MOST_GROUPS, at_least=terms.SMALLEST_NOISY_GROUP)

    likes = own.likes[:, items[core]]
    group_likes = (own.belongs[:, groups].T @ likes).toarray()
    pair_likes = (likes.T @ likes).toarray()
    return Upload(
        key_id=own.keys.id,
        items=own.items[items],
        core=core,
        groups=own.groups[groups],
        group_likes=without_small(noised(group_likes, randomness)),
        pair_likes=np.triu(without_small(noised(pair_likes, randomness)), 1),
        facts=_nearest_facts(own.facts, own.items[items[core]], np.delete(own.items, items)),
        users=users,
        item_likes=item_likes[items],
        group_sizes=sizes[groups],
        labels=own.keys.seal({code: own.labels[code] for code in own.items[items].tolist()}),
    )


def turnover(earlier: bytes, roster: bytes) -> int:
    """How many users have joined or left between two of a member's rosters."""
    return len(np.setxor1d(np.frombuffer(earlier, CODE), np.frombuffer(roster, CODE)))


def recode(upload: Upload, data: MemberData, terms: Terms, old: Keys, new: Keys) -> Upload:
    """The same noisy counts under a new key. New noise on the same users would average out."""
    labels = old.unseal(upload.labels)
    items = {code: new.item(label.id, label.shared_id) for code, label in labels.items()}
    features = {feature for user in data.features for feature in terms.features(user)}
    entities = {name for head, _, tail in data.facts for name in (head, tail)}
    known = (
        items
        | {old.feature(feature): new.feature(feature) for feature in features}
        | {old.entity(name): new.entity(name) for name in entities}
        | {old.relation(name): new.relation(name) for name in {fact[1] for fact in data.facts}}
    )

    def recoded(codes: np.ndarray) -> np.ndarray:
        # What the member has deleted since gets a code that matches nothing.
        found = (known.get(code) or new.private("gone", str(code)) for code in codes.flat)
        return np.fromiter(found, CODE).reshape(codes.shape)

    return replace(
        upload,
        key_id=new.id,
        items=recoded(upload.items),
        groups=recoded(upload.groups),
        facts=recoded(upload.facts),
        labels=new.seal({items[code]: label for code, label in labels.items()}),
    ).in_order()


def without_withdrawn(upload: Upload, own: CodedData) -> Upload:
    """The same counts, but other members can no longer offer what is hidden or deleted here."""
    labels = own.keys.unseal(upload.labels)
    kept = {code: label for code, label in labels.items() if code in own.labels}
    return upload if len(kept) == len(labels) else replace(upload, labels=own.keys.seal(kept))


def _largest(counts: np.ndarray, most: int, *, at_least: int) -> np.ndarray:
    best = np.argsort(-counts, kind="stable")[:most]
    return np.sort(best[counts[best] >= at_least])


def _nearest_facts(facts: np.ndarray, core: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """As many as an upload may hold, those about core items first."""
    facts = np.unique(facts[~np.isin(facts[:, ::2], left_out).any(axis=1)], axis=0)
    is_near = np.isin(facts[:, ::2], core).any(axis=1)
    return np.asarray(facts[_largest(is_near.astype(int), terms.MOST_FACTS, at_least=0)])
