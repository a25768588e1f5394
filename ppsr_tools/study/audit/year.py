"""Many epochs in which users come, like more and are erased, while a provider watches its victims.

It is granted each victim's group's shares exactly, which is more than any list shows it.
"""

from dataclasses import dataclass

import numpy as np

from ppsr.exchange.groups import NO_GROUPS
from ppsr.exchange.shares import group
from ppsr.feedback import Opinions
from ppsr_tools.study.audit.victims import Guess, Seen, Victim

# Every epoch groups everyone, so a large service is played by a sample of its users.
MOST_USERS = 2000
# Shares of the users, over all the epochs.
NEWCOMERS, ERASED = 0.3, 0.1
# A user's likes come in over this share of the epochs. Those of the victims are still coming.
LIKING_TIME = 0.25


@dataclass(frozen=True)
class Year:
    """What the provider has at the end."""

    # For each victim, the mean of their groups' shares.
    averages: list[Seen]
    by_last_group: Guess


def play_year(
    likes: Opinions, victims: list[Victim], epochs: int, seed: int, *, keep_groups: bool
) -> Year:
    """Without `keep_groups`, each epoch makes its groups afresh."""
    rng, aimed_at = np.random.default_rng(seed), np.array([victim.user for victim in victims])
    # The likers of the other planted items could come to share a group, and then they would show.
    is_real_or_lone = (likes.items >= 0) | np.isin(likes.items, [v.lone for v in victims])
    others = rng.permutation(np.setdiff1d(likes.users, aimed_at))[: MOST_USERS - len(victims)]
    likes = likes.where(is_real_or_lone & np.isin(likes.users, np.append(aimed_at, others)))
    users, first_likes, owners = np.unique(likes.users, return_index=True, return_inverse=True)

    # Times run from 0 at the first epoch to 1 at the last.
    is_victim = np.isin(users, aimed_at)
    arrivals = 1 - rng.random(len(users)) / NEWCOMERS
    arrivals[is_victim] = -LIKING_TIME * rng.random(len(victims))
    erasures = np.where(is_victim, np.inf, rng.random(len(users)) / ERASED)
    delays = LIKING_TIME * rng.random(len(owners))
    delays[first_likes] = 0

    items, groups = np.unique(likes.items), NO_GROUPS
    totals, present = np.zeros((len(victims), len(items))), likes
    for epoch, now in enumerate(np.linspace(0, 1, epochs)):
        present = likes.where((arrivals[owners] + delays <= now) & (erasures[owners] > now))
        grouped = group(present, groups) if keep_groups else group(present, seed=epoch)
        if grouped:
            groups, shares = grouped.groups, grouped.shares
            columns = np.searchsorted(items, shares.items)
            totals[:, columns] += shares.table(shares.groups_of(aimed_at))
    averages = [Seen(items, total / epochs) for total in totals]
    return Year(averages, Guess.from_groups(victims, present, groups))
