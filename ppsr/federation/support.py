"""How far one member can lift an item above what the other members' uploads support.

Each member applies this to the model that it serves. The fused graph is left as it is, because its
digest is in the ledger and must come out the same in every release.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppsr.arrays import Floats
from ppsr.federation.graph import cohort_weights, rate_sums
from ppsr.federation.mukgcn.network import LARGEST_WEIGHT, Network
from ppsr.federation.pooled import PooledModel
from ppsr.federation.upload import Upload

# A member's rate for an item counts up to so many times the others'.
MOST_TIMES = 2.0
# So many of a member's best-liked items show whether its users like more of everything.
MEASURED_BY = 100
# Never one member's word against another's, since either may be the liar.
FEWEST_HOLDERS = 3


def limit_to_support(model: PooledModel, uploads: Mapping[str, Upload]) -> PooledModel:
    """The model of these uploads, with every source's scores cut to what the members support."""
    shares = _supported_shares(model, [uploads[member] for member in model.members])
    of_core, encoded = shares[model.core], model.network
    if encoded:
        network = Network.decode(encoded)
        # The bias is a logarithm of odds.
        bias = np.maximum(network.bias + np.log(of_core), -LARGEST_WEIGHT)
        encoded = replace(network, bias=bias).encode()
    return replace(
        model,
        rates=model.rates * shares,
        directions=model.directions * of_core[:, None],
        effects=model.effects * of_core,
        network=encoded,
    )


def _supported_shares(model: PooledModel, uploads: list[Upload]) -> Floats:
    """For each item, the share of its fused rate that is left when each member keeps its limit."""
    is_shared, weights = model.holds.sum(axis=0) >= FEWEST_HOLDERS, iter(cohort_weights(uploads))
    by_member = []
    for upload in uploads:
        own_weights = [next(weights) for _ in upload.cohorts]
        by_member.append(rate_sums(upload.cohorts, own_weights, model.items)[:, is_shared])
    sums = np.array(by_member)

    claimed, supported = np.zeros((2, is_shared.sum()))
    for member, (total, _, behind) in enumerate(sums):
        held = np.flatnonzero(total > 0)
        rates, others = total[held] / behind[held], np.delete(sums[:, :, held], member, axis=0)
        # Each of the others is left out in turn, so that none can lower the limit by lying.
        rests = (np.delete(others, row, axis=0).sum(axis=0) for row in range(len(others)))
        limits = [_limit(rates, rest) for rest in rests]
        claimed[held] += total[held]
        supported[held] += np.minimum(total[held], behind[held] * np.max(limits, axis=0, initial=0))

    shares = np.ones(len(model.items), np.float32)
    shares[is_shared] = np.divide(supported, claimed, out=np.ones(len(claimed)), where=claimed > 0)
    return shares


def _limit(rates: Floats, others: Floats) -> Floats:
    """The most that one member's rates count for, beside these `rate_sums` of others."""
    total, variance, behind = others
    their_rates, noise = total / behind, np.sqrt(variance) / behind
    best = np.argsort(-rates, kind="stable")[:MEASURED_BY]
    own_level, their_level = rates[best].sum(), their_rates[best].sum()
    if their_level <= 0:
        return rates
    times = MOST_TIMES * max(own_level / their_level, 1)
    return np.asarray(times * (np.maximum(their_rates, 0) + noise))
