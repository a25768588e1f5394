"""The recommender's half of the direct method, which is the PPSR paper's protocol, hardened."""

from datetime import timedelta
from functools import lru_cache
from typing import TypedDict
from uuid import UUID

import numpy as np
from django.conf import settings
from django.db.models.functions import Now
from scipy.sparse import csc_array, csr_array

from ppsr.exchange import identity, messages
from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig
from ppsr.exchange.recommender_side import best_first, blind, sum_degrees
from recommender.exchange import budget, first_lists, social_lists
from recommender.exchange.client import ProviderClient
from recommender.exchange.models import Epoch, Exchange, Member
from workers.jobs import JobFailed, Lease, RetryLater


class KeptBlinding(TypedDict):
    """The secret state between steps 4 and 6. By slot: the item's primary key, and the noise."""

    items: list[int]
    noise: list[int]
    largest: int


def run(lease: Lease, client: ProviderClient, epoch: Epoch, exchange: Exchange) -> None:
    kept: KeptBlinding
    if exchange.reference and exchange.slots and exchange.blinding:
        reference, slots, kept = exchange.reference, exchange.slots, exchange.blinding
    else:
        reference, slots, kept = _sum_and_blind(lease, client, epoch, exchange)
    ranking = client.rank(
        reference, exchange.user_id, messages.decode(messages.Slots, bytes(slots))
    )
    items = best_first(Blinding(kept["items"], kept["noise"]), kept["largest"], ranking.positions)
    # Step 6: keep the list, and nothing that went into it.
    with lease.held():
        expiry = Now() + timedelta(days=min(settings.PPSR_SOCIAL_LIST_DAYS, ranking.keep_days))
        row = Exchange.objects.filter(pk=exchange.pk)
        row.update(items=items, expires_at=expiry, slots=None, blinding=None)
        first_lists.note_stored([exchange.social_id])


def _sum_and_blind(
    lease: Lease, client: ProviderClient, epoch: Epoch, exchange: Exchange
) -> tuple[UUID, bytes, KeptBlinding]:
    """Steps 1 to 4. Returns the exchange's reference, its Slots message and what step 6 needs."""
    config = BlindingConfig(settings.PPSR_BLINDING.epsilon, epoch.largest_preference, epoch.slots)
    budget.require(client.provider, config.epsilon)
    reference = social_lists.reference_of(exchange, epoch)
    message = messages.Open(version=2, epoch=epoch.reference, social_id=exchange.social_id)
    weights = client.open(reference, exchange.user_id, message, epoch.panel_size)
    key = identity.verified(weights.key, client.provider.fingerprint)
    degrees = sum_degrees(key, weights.ciphertexts, preferences(epoch))
    if not Epoch.objects.filter(pk=epoch.pk).exists():
        raise RetryLater("The epoch was replaced during the exchange.")

    blinded = blind(key, degrees, config)
    slots = messages.Slots(version=2, count=blinded.slots, ciphertexts=blinded.ciphertexts).encode()
    items = [DUMMY if column == DUMMY else epoch.candidates[column] for column in blinded.shuffle]
    kept = KeptBlinding(items=items, noise=blinded.blinding.noise, largest=epoch.largest_preference)
    # Saved before they are sent, so that a retry sends the same noise.
    with lease.held():
        budget.spend(config.epsilon)
        row = Exchange.objects.filter(pk=exchange.pk, job=lease.job)
        if not row.update(reference=reference, slots=slots, blinding=kept):
            raise JobFailed("The exchange's user is gone or has changed their link.")
    return reference, slots, kept


def preferences(epoch: Epoch) -> csc_array:
    """Panel × candidates. The row of a member who has left is empty."""
    return _preferences(epoch.pk, epoch.panel_size, len(epoch.candidates), epoch.departures)


@lru_cache(maxsize=1)
def _preferences(epoch_id: int, panel_size: int, candidates: int, departures: int) -> csc_array:
    row_of, column_of = list[int](), list[int]()
    members = Member.objects.filter(epoch=epoch_id)
    for position, columns in members.values_list("position", "columns"):
        row_of += [position] * len(columns)
        column_of += columns
    grades = np.ones(len(row_of), dtype=np.int64)
    return csc_array(csr_array((grades, (row_of, column_of)), shape=(panel_size, candidates)))
