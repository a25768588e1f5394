"""A target's weights over an epoch's panel, by the consent that holds at this moment."""

from functools import lru_cache

import numpy as np

from osn_provider import network
from osn_provider.models import Epoch, Member
from ppsr.exchange.weights import weigh
from ppsr_party.api.problems import Problem
from ppsr_party.records.revisions import read_array

_ABSENT = -1


def weights_for(target: int, epoch: Epoch, smallest_panel: int) -> np.ndarray:
    """`target` is an account's key. A member who has not consented, or has left, weighs 0."""
    accounts = _accounts(epoch.pk, epoch.panel_size, epoch.member_set.count())
    eligible = (accounts != _ABSENT) & (accounts != target)
    if eligible.sum() < smallest_panel:
        raise Problem(422, "panel_too_small", "Too few members of the panel still consent.")
    return weigh(network.similarities(target, accounts), eligible)


def stored_rows(epoch: Epoch, positions: list[int]) -> dict[int, bytes]:
    members = epoch.member_set.filter(position__in=positions).values_list("position", "row")
    rows = {position: bytes(row) for position, row in members}
    if len(rows) < len(positions):
        # A member has just left, or the epoch has just been replaced.
        raise Problem(410, "expired", "The panel changed during the exchange.")
    return rows


# A serving epoch only ever loses members, so their number tells one state of it from the next.
@lru_cache(maxsize=8)
def _accounts(epoch_id: int, panel_size: int, members: int) -> np.ndarray:
    pairs = Member.objects.filter(epoch=epoch_id).values_list("position", "link__account")
    positions, keys = read_array(pairs, np.dtype((np.int64, 2))).T
    accounts = np.full(panel_size, _ABSENT)
    accounts[positions] = keys
    return accounts
