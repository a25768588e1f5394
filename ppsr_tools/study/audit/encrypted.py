"""A few encrypted direct exchanges, to show that those played in the clear stand for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from gmpy2 import invert, mpz
from scipy.sparse import csc_array
from scipy.stats import ks_2samp

from ppsr.arrays import Integers
from ppsr.exchange.blinding import DUMMY
from ppsr.exchange.in_the_clear import exchange_in_the_clear
from ppsr.exchange.packing import pack_ciphertexts
from ppsr.exchange.paillier import PrivateKey, PublicKey, generate_key
from ppsr.exchange.provider_side import decrypt_slots, encrypt_weights, rank
from ppsr.exchange.recommender_side import Blinded, apply_blinding, blind, sum_degrees, unshuffle
from ppsr_tools.study.audit.protections import added_noise
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import Simulation

# Of the members whose weight is 0. More would add time, and nothing to any sum.
MOST_BYSTANDERS = 1800
_BY_CHANCE = 1e-9


@dataclass(frozen=True)
class _Outcome:
    is_faithful: bool
    # The random factor of each ciphertext that the provider sent, and that the recommender added.
    weight_factors: list[mpz]
    slot_factors: list[mpz]


def encrypted_findings(run: Simulation, count: int, source: Random) -> list[Finding]:
    key = generate_key()
    outcomes = [_exchange(key, run, weights, source) for weights in run.weights[:count]]
    return [
        Finding(
            "encrypted_matches_clear",
            f"Of {len(outcomes)} encrypted exchanges, those unlike the one played in the clear",
            None,
            sum(not outcome.is_faithful for outcome in outcomes),
            at_most=0,
        ),
        Finding(
            "weights_randomised",
            "Encrypted weights without randomness of their own",
            None,
            count_stale([factor for outcome in outcomes for factor in outcome.weight_factors]),
            at_most=0,
        ),
        Finding(
            "rerandomised",
            "Returned ciphertexts that were not re-randomised",
            None,
            count_stale([factor for outcome in outcomes for factor in outcome.slot_factors]),
            at_most=0,
        ),
    ]


def _exchange(key: PrivateKey, run: Simulation, weights: Integers, source: Random) -> _Outcome:
    members = np.union1d(np.flatnonzero(weights), np.flatnonzero(weights == 0)[:MOST_BYSTANDERS])
    weights, preferences = weights[members], csc_array(run.preferences[members])
    public, config, length = key.public, run.settings.blinding, run.settings.list_length
    clear = exchange_in_the_clear(weights, preferences, config, source, length)
    encrypted = encrypt_weights(key, weights)
    degrees = sum_degrees(public, encrypted, preferences)

    # With the same draws, the provider must decrypt the same slots and return the same list.
    replayed = apply_blinding(public, degrees, clear.blinding, config)
    positions = rank(key, replayed.ciphertexts, replayed.slots, length)
    is_same = (
        decrypt_slots(key, replayed.ciphertexts, replayed.slots) == clear.slots
        and unshuffle(replayed.shuffle, positions) == clear.columns
    )

    # With its own draws, as a server makes them, the noise and the shuffle must be of a kind.
    served = [blind(public, degrees, config) for _ in range(2)]
    slots = np.array([decrypt_slots(key, each.ciphertexts, each.slots) for each in served])
    shuffles = np.array([each.shuffle for each in served])
    noise = added_noise(slots - config.offset, shuffles, (weights @ preferences)[None])
    is_alike = ks_2samp(noise.ravel(), clear.blinding.noise).pvalue > _BY_CHANCE
    # Fewer than 13 candidates can fall the same way twice by chance.
    is_reshuffled = len(degrees) < 13 or served[0].shuffle != served[1].shuffle

    return _Outcome(
        bool(is_same and is_alike and is_reshuffled),
        [each % public.modulus for each in public.decode_ciphertexts(encrypted, len(weights))],
        [factor for each in served for factor in _slot_factors(public, degrees, each)],
    )


def _slot_factors(key: PublicKey, degrees: list[mpz], blinded: Blinded) -> list[mpz]:
    sums = [mpz(1) if column == DUMMY else degrees[column] for column in blinded.shuffle]
    return added_factors(key, pack_ciphertexts(key, sums), blinded.ciphertexts)


def added_factors(key: PublicKey, bare: Sequence[mpz], sent: bytes) -> list[mpz]:
    """The randomness in each sent ciphertext, beyond that of the bare sum that it carries."""
    return [
        after * invert(before, key.modulus) % key.modulus
        for before, after in zip(bare, key.decode_ciphertexts(sent, len(bare)), strict=True)
    ]


def count_stale(factors: Sequence[mpz]) -> int:
    """A factor that is 1, or used twice, lets the key's holder test a guess at what was summed."""
    return len(factors) - len(set(factors) - {1})
