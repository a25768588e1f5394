"""One exchange, from the recommender's side, as a job."""

import uuid
from datetime import timedelta
from typing import TypedDict

from django.conf import settings
from django.db.models import F
from django.db.models.functions import Now
from gmpy2 import mpz

from ppsr.exchange import identity, messages
from ppsr.exchange.blinding import DUMMY, Blinding, BlindingConfig
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.recommender_rows import unmask_degrees
from ppsr.exchange.recommender_side import best_first, blind, sum_degrees
from ppsr.exchange.terms import Method
from ppsr_party.calls import Refused
from ppsr_party.privacy import audit_log, keyring
from recommender.exchange import budget, epochs, social_lists
from recommender.exchange.client import ProviderClient, calling
from recommender.models import Epoch, Exchange
from workers.jobs import JobFailed, Lease, RetryLater

# The provider has lost its place, as after an outage or a restore. Starting again draws new noise
# for the same degrees, so a provider may not ask for that often.
RESTARTABLE = {"expired", "unknown_exchange", "unknown_epoch"}
MOST_RESTARTS = 3


class KeptBlinding(TypedDict):
    """The secret state between steps 4 and 6. By slot: the item's primary key, and the noise."""

    items: list[int]
    noise: list[int]
    largest: int


def run_exchange(lease: Lease, exchange_id: str) -> None:
    row = Exchange.objects.filter(pk=exchange_id, refusal="")
    exchange = row.filter(expires_at__gt=Now()).select_related("user").first()
    if exchange is None or exchange.social_id != exchange.user.social_id:
        raise JobFailed("The exchange has expired, or its user is gone or has changed their link.")
    kept: KeptBlinding
    try:
        with calling(exchange.user_id) as client:
            if exchange.reference and exchange.slots and exchange.blinding:
                reference, slots, kept = exchange.reference, exchange.slots, exchange.blinding
            else:
                reference, slots, kept = _sum_and_blind(lease, client, exchange)
            ranking = client.rank(reference, messages.decode(messages.Slots, bytes(slots)))
            items = best_first(
                Blinding(kept["items"], kept["noise"]), kept["largest"], ranking.positions
            )
    except Refused as refusal:
        if refusal.code in RESTARTABLE and exchange.restarts < MOST_RESTARTS:
            row.update(restarts=F("restarts") + 1, slots=None, blinding=None)
            raise RetryLater(refusal) from None
        social_lists.refuse(row, refusal.code)
        audit_log.record("exchange given up", subject=exchange.user_id, code=refusal.code)
        raise JobFailed(refusal) from None
    # Step 6: keep the list, and nothing that went into it.
    with lease.finishing():
        lifetime = timedelta(days=min(settings.PPSR_SOCIAL_LIST_DAYS, ranking.keep_days))
        row.update(items=items, expires_at=Now() + lifetime, slots=None, blinding=None)


def _sum_and_blind(
    lease: Lease, client: ProviderClient, exchange: Exchange
) -> tuple[uuid.UUID, bytes, KeptBlinding]:
    """Steps 1 to 4. Returns the exchange's reference, its Slots message and what step 6 needs."""
    epoch = _serving_epoch(exchange)
    config = BlindingConfig(settings.PPSR_BLINDING.epsilon, epoch.largest_preference, epoch.slots)
    budget.require(client.provider, config.epsilon)
    # The same on every retry, unless the epoch has been replaced in between.
    reference = uuid.uuid5(exchange.pk, f"{epoch.reference}/{exchange.restarts}")
    try:
        key, degrees = _encrypted_degrees(client, reference, epoch, exchange.social_id)
    except Refused as refusal:
        if refusal.code == "unknown_epoch":
            epochs.start_over(lost=epoch.reference)
        raise
    if not Epoch.objects.filter(pk=epoch.pk).exists():
        raise RetryLater("The epoch was replaced during the exchange.")

    blinded = blind(key, degrees, config)
    slots = messages.Slots(version=1, count=blinded.slots, ciphertexts=blinded.ciphertexts).encode()
    items = [DUMMY if column == DUMMY else epoch.candidates[column] for column in blinded.shuffle]
    kept = KeptBlinding(items=items, noise=blinded.blinding.noise, largest=epoch.largest_preference)
    # Saved before they are sent, so that a retry sends the same noise.
    with lease.held():
        budget.spend(config.epsilon)
        row = Exchange.objects.filter(pk=exchange.pk)
        if not row.update(reference=reference, slots=slots, blinding=kept):
            raise JobFailed("The exchange's user is gone or has changed their link.")
    return reference, slots, kept


def _encrypted_degrees(
    client: ProviderClient, reference: uuid.UUID, epoch: Epoch, social_id: str
) -> tuple[PublicKey, list[mpz]]:
    """Each candidate's degree under the provider's key. Only this differs between the methods."""
    message = messages.Open(version=1, epoch=epoch.reference, social_id=social_id)
    if epoch.method == Method.DIRECT:
        weights = client.open(reference, message, messages.Weights, epoch.panel_size)
        key = identity.verified(weights.key, client.provider.fingerprint)
        return key, sum_degrees(key, weights.ciphertexts, epochs.preferences(epoch))
    masked = client.open(reference, message, messages.MaskedSums, 2 * epoch.slots)
    key = identity.verified(masked.key, client.provider.fingerprint)
    own_key = keyring.open_paillier(epoch.key.fingerprint)
    degrees = unmask_degrees(own_key, key, masked.sums, masked.masks, epoch.slots)
    return key, degrees[: len(epoch.candidates)]


def _serving_epoch(exchange: Exchange) -> Epoch:
    if epoch := epochs.serving():
        if epoch.method in epochs.methods(epoch.panel_size):
            return epoch
        epochs.start_over(lost=epoch.reference)
    newest = epochs.try_again(refused_before=exchange.created_at)
    if newest is None:
        raise Refused("no_epoch", "Too few linked users like the same items to form an epoch.")
    if newest.state == Epoch.State.REFUSED:
        raise Refused("no_epoch", newest.refusal)
    raise RetryLater("Waiting for the provider to take in the epoch.")
