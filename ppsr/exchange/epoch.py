"""Step 0: the panel, candidates and preferences that the recommender freezes for an epoch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array

from ppsr.arrays import Integers, Positions
from ppsr.exchange.terms import ExchangeError
from ppsr.feedback import Opinions
from ppsr.vocabulary import Vocabulary


@dataclass(frozen=True)
class EpochConfig:
    """Which items an exchange may recommend.

    Attributes:
        candidates: The most items to take.
        min_likes: The fewest panel members who must like an item. The degree of an item that one
            member likes is that member's weight, which the provider could recognise.
    """

    candidates: int = 1024
    min_likes: int = 5

    def __post_init__(self) -> None:
        if self.candidates < 1 or self.min_likes < 1:
            raise ExchangeError("The candidate count and the fewest likes must be at least 1.")


@dataclass(frozen=True)
class Panel:
    # Sorted, so that their order says nothing.
    social_ids: list[str]
    # Item keys, most liked first.
    candidates: list[int]
    # Members × candidates.
    preferences: csc_array


def freeze_panel(
    opinions: Opinions, social_ids: Mapping[int, str], largest_preference: int, config: EpochConfig
) -> Panel:
    """The panel is every linked user with feedback. `social_ids` is by user key."""
    members, items, preferences = member_preferences(opinions, social_ids, largest_preference)
    columns = choose_candidates(preferences, config)
    return Panel(members, items.pks[columns].tolist(), csc_array(preferences[:, columns]))


def member_preferences(
    opinions: Opinions, social_ids: Mapping[int, str], largest: int
) -> tuple[list[str], Vocabulary, csr_array]:
    """The panel, every item that a member likes, and the members × items preferences."""
    users = Vocabulary.of(np.intersect1d(opinions.users, list(social_ids)))
    members = sorted({social_ids[user] for user in users.pks.tolist()})
    place = {social_id: row for row, social_id in enumerate(members)}
    row_of_user = np.array([place[social_ids[user]] for user in users.pks.tolist()], dtype=np.int64)

    grades, user_positions = opinions.preferences(largest), users.positions(opinions.users)
    counted = (grades > 0) & (user_positions >= 0)
    items = Vocabulary.of(opinions.items[counted])
    cells = row_of_user[user_positions[counted]], items.positions(opinions.items[counted])
    preferences = csr_array((grades[counted], cells), shape=(len(members), len(items)))
    # The noise is scaled to the largest preference, so two users of one link may not add up.
    preferences.data = np.minimum(preferences.data, largest)
    return members, items, preferences


def choose_candidates(preferences: csr_array, config: EpochConfig) -> Positions:
    """Columns of `preferences` (panel × items), most liked first; ties go to the earlier one."""
    likes: Integers = (preferences > 0).sum(axis=0)
    most_liked = np.argsort(-likes, kind="stable")[: config.candidates]
    return most_liked[likes[most_liked] >= config.min_likes]
