"""The provider's one step of the sketch exchange, as a job for up to fifty targets."""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import compress

import msgspec
import numpy as np
from django.db.models.functions import Now

from osn_provider import network
from osn_provider.exchange import budgets, panels
from osn_provider.models import Exchange, Link, Partner
from ppsr.arrays import Integers
from ppsr.exchange import messages
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.sketches import draw_sketch_noise, sum_rows
from ppsr.exchange.terms import Method
from ppsr_party.api.problems import Problem
from ppsr_party.records import revisions
from workers.jobs import JobFailed, Lease

# A draw's running time shows its size. So each worker draws many at once and ahead of need, in
# memory only, by μ. A copy in a forked process would be used twice.
_noise: dict[float, list[list[int]]] = defaultdict(list)
os.register_at_fork(after_in_child=_noise.clear)
NOISE_DRAWN_AT_ONCE = 200


def sum_sketches(lease: Lease) -> None:
    """Weighs, charges and sums. No outcome but the ciphertexts depends on the weights."""
    waiting = Exchange.objects.filter(job=lease.job, sketch=None, refusal="", link__isnull=False)
    targets = [
        (exchange, exchange.link.account)
        for exchange in waiting.select_related("partner", "link__account").order_by("pk")
        if exchange.link
    ]
    if not targets:
        lease.finish()
        return
    exchanges, partner = [exchange for exchange, _ in targets], targets[0][0].partner
    try:
        key, circles = _neighbours(partner, exchanges[0], [account.pk for _, account in targets])
    except Problem as problem:
        waiting.update(refusal=problem.code, refusal_detail=str(problem))
        raise JobFailed(problem) from None
    with lease.held():
        # Before the links, which is the order in which an epoch's upload comes to them.
        panels.lock(partner)
        # Whoever has left meanwhile is neither charged nor answered.
        linked = _lock_links(exchanges)
        staying = [exchange.link_id in linked for exchange in exchanges]
        exchanges, circles = list(compress(exchanges, staying)), list(compress(circles, staying))
        account_ids = [account.external_id for _, account in compress(targets, staying)]
        refusals = budgets.charge(partner, account_ids)
    noise = _noise_for(partner.mu, len(exchanges))
    for exchange, (rows, weights), refusal in zip(exchanges, circles, refusals, strict=True):
        if refusal:
            exchange.refusal, exchange.refusal_detail = refusal.code, refusal.detail
            exchange.retry_at = refusal.retry_at
        else:
            total = sum_rows(key, rows, weights, noise.pop())
            exchange.sketch = msgspec.json.encode(
                messages.Sum(total, partner.mu, partner.list_days)
            )
    with lease.finishing():
        Exchange.objects.bulk_update(exchanges, ["sketch", "refusal", "refusal_detail", "retry_at"])
        summed = Exchange.objects.filter(job=lease.job, sketch__isnull=False)
        summed.update(list_expires_at=Now() + timedelta(days=partner.list_days))
    _noise_for(partner.mu, messages.MOST_TARGETS)


def _lock_links(exchanges: Sequence[Exchange]) -> set[int]:
    """Those of their links that remain. An erasure waits, and so deletes the new charges too."""
    links = Link.objects.filter(pk__in=[exchange.link_id for exchange in exchanges])
    return set(links.order_by("pk").select_for_update(no_key=True).values_list("pk", flat=True))


def _neighbours(
    partner: Partner, exchange: Exchange, accounts: Sequence[int]
) -> tuple[PublicKey, list[tuple[list[bytes], Integers]]]:
    """The rows' key, and each target's neighbours' rows and weights.

    Consent and rows come from one snapshot. Otherwise a member who left in between would cause an
    error only if they were a neighbour, and so tell the partner that they were.
    """
    graph = network.current(partner)
    with revisions.snapshot():
        epoch = panels.serving(partner, exchange.epoch_reference, Method.STORED_ROWS)
        circles = []
        for weights in panels.weights_for(accounts, epoch, graph):
            circles.append((np.flatnonzero(weights).tolist(), weights[weights > 0]))
        rows = panels.rows_at(epoch, {position for near, _ in circles for position in near})
    key = PublicKey.from_bytes(epoch.modulus)
    return key, [([rows[position] for position in near], weights) for near, weights in circles]


def _noise_for(mu: float, count: int) -> list[list[int]]:
    """This worker's unused draws, of which there are at least `count`."""
    if len(draws := _noise[mu]) < count:
        source = secrets.SystemRandom()
        draws += [draw_sketch_noise(mu, source) for _ in range(NOISE_DRAWN_AT_ONCE)]
    return draws
