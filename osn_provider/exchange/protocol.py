"""The provider's two steps of an exchange, each a job."""

import numpy as np
from django.conf import settings

from osn_provider import keys, network
from osn_provider.models import Exchange
from ppsr.exchange import messages
from ppsr.exchange.provider_side import encrypt_weights, rank
from ppsr.exchange.terms import ExchangeError
from ppsr.exchange.weights import weigh
from workers.lease import JobFailed, Lease


def weigh_panel(lease: Lease, exchange_id: int) -> None:
    """Step 2: one encrypted weight for every panel member."""
    exchange = _load(exchange_id)
    social = network.current()
    linked = social.links[exchange.partner_id]
    target = linked.get(exchange.social_id)
    if target is None:
        raise JobFailed("The target has withdrawn its link.")
    members = np.array([linked.get(social_id, -1) for social_id in exchange.epoch.panel])
    eligible = (members >= 0) & (members != target)
    if eligible.sum() < settings.PPSR_SMALLEST_PANEL:
        raise JobFailed("Too few members of the panel still consent.")
    weights = weigh(social.graph.similarities(target)[members], eligible)

    key = keys.current()
    ciphertexts = encrypt_weights(keys.unseal(key.fingerprint), weights)
    with lease.finishing():
        Exchange.objects.filter(pk=exchange.pk).update(key=key, weights=ciphertexts)


def rank_slots(lease: Lease, exchange_id: int) -> None:
    """Step 5: decrypt once, and keep only the positions of the best slots."""
    exchange = _load(exchange_id)
    if exchange.key is None or exchange.slots is None:
        raise JobFailed("The exchange has no slots to rank.")
    slots = messages.decode(messages.Slots, bytes(exchange.slots))
    try:
        positions = rank(keys.unseal(exchange.key.fingerprint), slots.ciphertexts, slots.count)
    except ExchangeError as error:
        raise JobFailed(str(error)) from None
    with lease.finishing():
        Exchange.objects.filter(pk=exchange.pk).update(ranking=positions, slots=None)


def _load(exchange_id: int) -> Exchange:
    if exchange := Exchange.objects.filter(pk=exchange_id).first():
        return exchange
    raise JobFailed("The exchange has expired.")
