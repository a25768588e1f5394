"""One exchange, from the recommender's side, as a job."""

import uuid
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from ppsr.exchange import messages
from ppsr.exchange.blinding import DUMMY
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.recommender_side import blind, sum_degrees, unshuffle
from ppsr.exchange.terms import ExchangeError
from recommender.exchange import epochs, pairing
from recommender.exchange.client import ProviderClient, Refused, Unavailable
from recommender.models import Exchange, Provider
from workers.lease import JobFailed, Lease, RetryLater

_FORGOTTEN = {"reference": None, "slots": None, "shuffle": None}


def run_exchange(lease: Lease, exchange_id: str) -> None:
    row = Exchange.objects.filter(pk=exchange_id)
    exchange = row.filter(expires_at__gt=Now()).select_related("user").first()
    if exchange is None or exchange.social_id != exchange.user.social_id:
        raise JobFailed("The exchange has expired, or its user is gone or has changed their link.")
    if (provider := pairing.current()) is None:
        raise JobFailed("No provider is paired.")
    client = ProviderClient(provider)
    try:
        if exchange.reference and exchange.slots and exchange.shuffle:
            reference, slots, shuffle = exchange.reference, bytes(exchange.slots), exchange.shuffle
        else:
            reference, slots, shuffle = _sum_and_blind(client, exchange)
            # Saved before they are sent, so that a retry sends the same noise.
            with lease.held():
                if not row.update(reference=reference, slots=slots, shuffle=shuffle):
                    raise JobFailed("The exchange's user is gone or has changed their link.")
        ranking = client.rank(reference, messages.decode(messages.Slots, slots))
        items = unshuffle(shuffle, ranking.positions)
    except Unavailable as reason:
        _note_trouble(provider, str(reason))
        raise RetryLater(reason) from None
    except (Refused, ExchangeError) as error:
        _note_trouble(provider, "")
        row.update(refusal=getattr(error, "code", "bad_reply"), **_FORGOTTEN)
        raise JobFailed(error) from None
    # Step 6: keep the list, and nothing that went into it.
    with lease.finishing():
        lifetime = timedelta(days=settings.PPSR_SOCIAL_LIST_DAYS)
        row.update(items=items, refusal="", expires_at=Now() + lifetime, **_FORGOTTEN)
        _note_trouble(provider, "")


def _sum_and_blind(
    client: ProviderClient, exchange: Exchange
) -> tuple[uuid.UUID, bytes, list[int]]:
    """Steps 1 to 4. Returns the exchange's reference, its Slots message and each slot's item."""
    epoch = epochs.current()
    if epoch is None:
        raise JobFailed("Too few linked users like the same items to form an epoch.")
    config = settings.PPSR_BLINDING
    grade = epoch.preferences.data.max(initial=0)
    if grade > config.largest_preference or len(epoch.candidates) > config.slots:
        raise JobFailed(
            "The exchange's settings have changed since the last training. Train again."
        )
    # The same on every retry, unless a training has replaced the epoch in between.
    reference = uuid.uuid5(exchange.pk, str(epoch.id))
    weights = _open(client, reference, epoch, exchange.social_id)

    key = PublicKey.from_bytes(weights.modulus)
    blinded = blind(key, sum_degrees(key, weights.ciphertexts, epoch.preferences), config)
    slots = messages.Slots(version=1, count=blinded.slots, ciphertexts=blinded.ciphertexts)
    items = [DUMMY if column == DUMMY else epoch.candidates[column] for column in blinded.shuffle]
    return reference, slots.encode(), items


def _open(
    client: ProviderClient, reference: uuid.UUID, epoch: epochs.Frozen, social_id: str
) -> messages.Weights:
    message = messages.Open(version=1, epoch=epoch.id, social_id=social_id)
    try:
        return client.open(reference, message, len(epoch.panel))
    except Refused as refusal:
        if refusal.code != "unknown_epoch":
            raise
    client.send_panel(epoch.id, messages.Panel(version=1, social_ids=epoch.panel))
    return client.open(reference, message, len(epoch.panel))


def _note_trouble(provider: Provider, trouble: str) -> None:
    Provider.objects.filter(pk=provider.pk).exclude(trouble=trouble).update(trouble=trouble)
