"""The provider's two steps of an exchange, each a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache

import numpy as np
from django.db.models.functions import Now

from osn_provider import network
from osn_provider.exchange import intake, panels
from osn_provider.models import Epoch, Exchange, Member
from ppsr.arrays import Integers, PrimaryKeys
from ppsr.exchange import messages
from ppsr.exchange.identity import certify
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.provider_rows import sum_rows
from ppsr.exchange.provider_side import encrypt_weights, rank
from ppsr.exchange.terms import ExchangeError, Method
from ppsr.exchange.weights import weigh
from ppsr_party.api.problems import Problem
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from ppsr_party.records.revisions import read_array
from workers.jobs import JobFailed, Lease


def weigh_panel(lease: Lease, exchange_id: int) -> None:
    """Step 2: the target's neighbours, in a form that only gives their sum."""
    with _answering(exchange_id) as (exchange, target):
        epoch = panels.serving(exchange.partner, exchange.epoch_reference)
        weights = weights_for(target, epoch, exchange.partner.smallest_panel)
        key = keyring.current(Key.Purpose.WEIGHTS)
        reply = _encrypt(key, epoch, weights)
        with lease.finishing():
            Exchange.objects.filter(pk=exchange_id).update(key=key, weighed=reply.encode())
            intake.conversation(exchange).sent(reply)


def _encrypt(key: Key, epoch: Epoch, weights: Integers) -> messages.Message:
    private = keyring.open_paillier(key.fingerprint)
    certified = certify(keyring.open_identity(), bytes(key.public))
    if epoch.method == Method.DIRECT:
        ciphertexts = encrypt_weights(private, weights)
        return messages.Weights(version=1, key=certified, ciphertexts=ciphertexts)
    rows = stored_rows(epoch, np.flatnonzero(weights).tolist())
    row_key = PublicKey.from_bytes(epoch.modulus)
    masked = sum_rows(private, row_key, list(rows.values()), weights[list(rows)], epoch.slots)
    return messages.MaskedSums(version=1, key=certified, sums=masked.sums, masks=masked.masks)


def rank_slots(lease: Lease, exchange_id: int) -> None:
    """Step 5: decrypt once, and keep only the positions of the best slots."""
    with _answering(exchange_id) as (exchange, _):
        if exchange.key is None or exchange.slots is None:
            raise Problem(410, "expired", "That exchange has expired.")
        partner, slots = exchange.partner, messages.decode(messages.Slots, bytes(exchange.slots))
        private = keyring.open_paillier(exchange.key.fingerprint)
        positions = rank(private, slots.ciphertexts, slots.count, partner.list_length)
        reply = messages.Ranking(version=1, positions=positions, keep_days=partner.list_days)
        with lease.finishing():
            ranked = Exchange.objects.filter(pk=exchange_id)
            expiry = Now() + timedelta(days=reply.keep_days)
            ranked.update(ranking=reply.encode(), list_expires_at=expiry, slots=None, key=None)
            intake.conversation(exchange).sent(reply)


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


_ABSENT = -1


def weights_for(target: int, epoch: Epoch, smallest_panel: int) -> Integers:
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
def _accounts(epoch_id: int, panel_size: int, members: int) -> PrimaryKeys:
    pairs = Member.objects.filter(epoch=epoch_id).values_list("position", "link__account")
    positions, keys = read_array(pairs, np.dtype((np.int64, 2))).T
    accounts = np.full(panel_size, _ABSENT)
    accounts[positions] = keys
    return accounts
