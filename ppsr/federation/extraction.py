"""From a member's own data to its upload: section 4.3.1 of the MuKG paper, with noise.

Whatever is chosen here is chosen from constants, or from sums that already have their noise.
`privacy.noise_scales` relies on the bounds of `Contributions`.
"""

import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppsr.arrays import Floats, Integers, Positions
from ppsr.federation import privacy, terms
from ppsr.federation.codes import CODE, Codes, Keys
from ppsr.federation.data import CodedData, Item
from ppsr.federation.terms import Feature
from ppsr.federation.upload import Cohort, Upload

# The noise is exact only on integers, so a length of 1 is this many steps.
STEPS = 1024
USERS_AT_ONCE = 2048
# In deviations of the noise. A group that one person makes passes this once in 10⁹ draws.
GROUP_THRESHOLD = 6
CORE_THRESHOLD = 2
# The core has this many items for each square root of a user. More items need more users, because
# each user's taste is spread over them while the noise on each stays the same.
CORE_GROWTH = 9


@dataclass(frozen=True)
class Contributions:
    """What these users add to each sum of a cohort, before noise.

    Each user's vectors are rounded towards zero to whole steps, so none is longer than 1. The sums
    are in users, and are exact in floating point because `STEPS` is a power of two.
    """

    own: CodedData

    def weights(self) -> Floats:
        """What each of a user's likes counts for: 1 ÷ √likes."""
        return np.asarray(np.floor(STEPS / np.sqrt(self.own.likes.sum(axis=1))) / STEPS)

    def depths(self) -> Floats:
        """Each user's √likes, as a share of the most that counts."""
        shares = np.minimum(np.sqrt(self.own.likes.sum(axis=1)) / terms.MOST_DEPTH, 1)
        return np.asarray(np.floor(STEPS * shares) / STEPS)

    def item_likes(self) -> Floats:
        """For each item, the sum of its likes' weights."""
        return np.asarray(self.weights() @ self.own.likes)

    def tastes(self, core: Positions, popularity: Floats) -> Iterator[tuple[slice, Floats]]:
        """In batches of users × core: how each one's likes differ from what `popularity` predicts.

        Each item is measured against its own sampling error, and each user scaled to length 1.
        """
        shares, likes = popularity / popularity.sum(dtype=float), self.own.likes[:, core]
        for start in range(0, self.own.users, USERS_AT_ONCE):
            users = slice(start, start + USERS_AT_ONCE)
            liked = likes[users].toarray()
            tastes = (liked - liked.sum(axis=1, keepdims=True) * shares) / np.sqrt(shares)
            # The small addition outweighs any rounding of the length.
            lengths = np.linalg.norm(tastes, axis=1, keepdims=True) * (1 + 1e-9) + 1e-9
            yield users, np.trunc(STEPS * tastes / lengths) / STEPS

    def products(
        self, core: Positions, popularity: Floats, groups: Positions
    ) -> tuple[Floats, Floats]:
        """The sum of tastes in each group, and of their products for each two core items."""
        belongs = self.own.belongs[:, groups]
        by_group, by_pair = np.zeros((len(groups), len(core))), np.zeros((len(core), len(core)))
        for users, tastes in self.tastes(core, popularity.astype(float)):
            by_group += belongs[users].T @ tastes
            by_pair += tastes.T @ tastes
        return by_group, np.triu(by_pair, 1)


def draw_cohort(
    own: CodedData, mu: float = privacy.MU, noise: privacy.Noise = privacy.SECRET_NOISE
) -> Cohort:
    """The noisy sums over all these users. Each call spends μ on every one of them."""
    scales, added = privacy.noise_scales(mu, len(own.terms.columns)), Contributions(own)

    def noised(part: str, sums: Floats | float, steps: int = STEPS) -> Floats:
        whole = np.rint(np.multiply(sums, steps)).astype(np.int64)
        draws = np.array(noise(whole.size, math.ceil(scales[part] * steps)), dtype=np.int64)
        return np.asarray((whole + draws.reshape(whole.shape)) / steps, dtype=np.float32)

    users = max(round(float(noised("users", own.users))), 1)
    depth = terms.MOST_DEPTH * float(noised("depth", added.depths().sum())) / users
    item_likes = noised("item_likes", added.item_likes())
    items = _largest(item_likes, terms.MOST_ITEMS, above=-np.inf)
    core_size = min(round(CORE_GROWTH * math.sqrt(users * mu)), terms.MOST_CORE_ITEMS)
    core = _largest(item_likes[items], core_size, above=CORE_THRESHOLD * scales["item_likes"])

    sizes = noised("group_sizes", own.belongs.sum(axis=0))
    groups = _largest(sizes, terms.MOST_GROUPS, above=1 + GROUP_THRESHOLD * scales["group_sizes"])
    singles = groups[own.groups[groups, 0] == own.groups[groups, 1]]

    by_group, by_pair = added.products(items[core], item_likes[items[core]], singles)
    above_diagonal = np.triu_indices(len(core), 1)
    pair_likes = np.zeros(by_pair.shape, np.float32)
    pair_likes[above_diagonal] = noised("pair_likes", by_pair[above_diagonal], STEPS**2)
    return Cohort(
        id=secrets.token_bytes(16),
        mu=float(mu),
        columns=len(own.terms.columns),
        users=users,
        depth=float(np.clip(depth, 1, terms.MOST_DEPTH)),
        catalogue=len(own.items),
        items=own.items[items],
        item_likes=item_likes[items],
        core=core,
        groups=own.groups[groups],
        group_sizes=np.rint(sizes[groups]).astype(np.int32),
        group_likes=noised("group_likes", by_group),
        pair_likes=pair_likes,
    )


def uncounted(own: CodedData, counted: Sequence[Codes]) -> CodedData:
    """Only the users whose digests are in none of these lists."""
    digests = np.concatenate([own.user_digests[:0], *counted])
    return own.only(np.flatnonzero(~np.isin(own.user_digests, digests)))


def assemble(cohorts: Sequence[Cohort], own: CodedData) -> Upload:
    """An upload of these cohorts, newest first, with the catalogue as it is now.

    An item that has since been hidden or deleted has no label, so no other member offers it.
    """
    cores = np.concatenate([cohort.items[cohort.core] for cohort in cohorts])
    listed = np.concatenate([cores, *(cohort.items for cohort in cohorts)])
    shown = [code for code in dict.fromkeys(listed.tolist()) if code in own.labels]
    labels = {code: own.labels[code] for code in shown[: terms.MOST_ITEMS]}
    facts = _nearest_facts(own.facts, cores, np.setdiff1d(own.items, listed))
    return Upload(own.keys.id, list(cohorts), facts, own.keys.seal(labels))


def listed_features(cohort: Cohort, own: CodedData) -> list[Feature]:
    """What the groups of a cohort that was drawn from these users stand for."""
    return sorted(own.features[code] for code in np.unique(cohort.groups).tolist())


def recode(
    cohort: Cohort, features: Iterable[Feature], items: Iterable[Item], old: Keys, new: Keys
) -> Cohort:
    """The same noisy sums under a new key. New noise on the same users would average out.

    `features` must not be read from the users, or a group's code would show that one has its value.
    """
    known = {old.feature(feature): new.feature(feature) for feature in features} | {
        old.item(item.id, item.shared_id): new.item(item.id, item.shared_id) for item in items
    }

    def recoded(codes: Codes) -> Codes:
        # A deleted item or an unknown feature gets a code that matches nothing.
        found = (
            known.get(code) or new.private("gone", str(code)) for code in codes.ravel().tolist()
        )
        return np.fromiter(found, CODE).reshape(codes.shape)

    return replace(cohort, items=recoded(cohort.items), groups=recoded(cohort.groups)).in_order()


def _largest(sums: Floats | Integers, most: int, *, above: float) -> Positions:
    best = np.argsort(-sums, kind="stable")[:most]
    return np.sort(best[sums[best] > above])


def _nearest_facts(facts: Codes, core: Codes, left_out: Codes) -> Codes:
    """As many as an upload may hold, those about core items first."""
    facts = np.unique(facts[~np.isin(facts[:, ::2], left_out).any(axis=1)], axis=0)
    is_near = np.asarray(np.isin(facts[:, ::2], core).any(axis=1), dtype=int)
    return facts[_largest(is_near, terms.MOST_FACTS, above=-1)]
