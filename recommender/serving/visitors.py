"""The person whom a list is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppsr.ranking.taste import Taste
from ppsr.vocabulary import Vocabulary
from recommender.exchange import social_lists
from recommender.exchange.social_lists import SocialList, Status
from recommender.models import User
from recommender.selectors import find_user, item_keys, opinions_of


@dataclass(frozen=True)
class Visitor:
    # None for someone who is anonymous or unknown.
    user: User | None
    # By item key, for everything that they have seen.
    strengths: dict[int, float]
    social: SocialList
    features: Mapping[str, Any]

    def taste(self, items: Vocabulary) -> Taste:
        positions = items.positions(list(self.strengths))
        known = positions >= 0
        strengths = np.array(list(self.strengths.values()))
        social = items.known_positions(self.social.items)
        return Taste(positions[known], strengths[known], social, self.features)


def identify(
    user_id: str | None,
    recent: Sequence[str] = (),
    features: Sequence[tuple[str, str]] = (),
    *,
    start_exchange: bool = True,
) -> Visitor:
    """`recent` are ids of items that they have just shown interest in. Unknown ones are ignored.

    `features` are names and values, which take the place of stored ones of the same name.
    """
    strengths = dict.fromkeys(item_keys(recent), 1.0)
    user = find_user(user_id) if user_id else None
    if user is None:
        return Visitor(None, strengths, SocialList(Status.NOT_LINKED), dict(features))
    opinions = opinions_of(user)
    for item, strength in zip(opinions.items.tolist(), opinions.strengths.tolist(), strict=True):
        strengths[item] = strength if strength < 0 else max(strength, strengths.get(item, 0))
    social = social_lists.look_up(user, start=start_exchange)
    return Visitor(user, strengths, social, user.features | dict(features))
