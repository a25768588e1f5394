"""The provider's two steps of the direct method, each a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db.models.functions import Now

from osn_provider import network
from osn_provider.exchange import intake, panels
from osn_provider.models import Exchange
from ppsr.exchange import messages
from ppsr.exchange.identity import certify
from ppsr.exchange.provider_side import encrypt_weights, rank
from ppsr.exchange.terms import ExchangeError, Method
from ppsr_party.api.problems import Problem
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from workers.jobs import JobFailed, Lease


def weigh_panel(lease: Lease, exchange_id: int) -> None:
    """Step 2: a ciphertext of each panel member's weight."""
    with _answering(exchange_id) as (exchange, target):
        epoch = panels.serving(exchange.partner, exchange.epoch_reference, Method.DIRECT)
        graph = network.current(exchange.partner)
        (weights,) = panels.weights_for([target], epoch, graph)
        key = keyring.current(Key.Purpose.WEIGHTS)
        reply = messages.Weights(
            version=2,
            key=certify(keyring.open_identity(), bytes(key.public)),
            ciphertexts=encrypt_weights(keyring.open_paillier(key.fingerprint), weights),
        )
        with lease.finishing():
            Exchange.objects.filter(pk=exchange_id).update(key=key, weighed=reply.encode())


def rank_slots(lease: Lease, exchange_id: int) -> None:
    """Step 5: decrypt once, and keep only the positions of the best slots."""
    with _answering(exchange_id) as (exchange, _):
        if exchange.key is None or exchange.slots is None:
            raise Problem(410, "expired", "That exchange has expired.")
        partner, slots = exchange.partner, messages.decode(messages.Slots, bytes(exchange.slots))
        private = keyring.open_paillier(exchange.key.fingerprint)
        positions = rank(private, slots.ciphertexts, slots.count, partner.list_length)
        reply = messages.Ranking(version=2, positions=positions, keep_days=partner.list_days)
        with lease.finishing():
            ranked = Exchange.objects.filter(pk=exchange_id)
            expiry = Now() + timedelta(days=reply.keep_days)
            ranked.update(ranking=reply.encode(), list_expires_at=expiry, slots=None, key=None)


@contextmanager
def _answering(exchange_id: int) -> Iterator[tuple[Exchange, int]]:
    """Yields the exchange and its target's account. A refusal is stored for the partner."""
    row = Exchange.objects.filter(pk=exchange_id)
    if (exchange := row.select_related("partner", "link", "key").first()) is None:
        raise JobFailed("The exchange has been deleted.")
    try:
        if exchange.link is None:
            raise intake.not_linked()
        yield exchange, exchange.link.account_id
    except (Problem, ExchangeError) as error:
        code = error.code if isinstance(error, Problem) else "bad_message"
        row.update(refusal=code, refusal_detail=str(error), slots=None, key=None)
        raise JobFailed(error) from None
