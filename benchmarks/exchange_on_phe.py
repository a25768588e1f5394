"""Baseline: Algorithm 2 of the PPSR paper as written, on `phe` with gmpy2.

Real-valued similarities, a ciphertext for every item with feedback, and one mask for them all.
It is given every saving that the algorithm allows: the sums skip zeros, the similarities share one
exponent so that nothing is rescaled, the mask is encrypted once, and nothing is re-randomised or
serialised.
"""

import secrets
from itertools import pairwise

import numpy as np
from exchange_workload import KEY_BITS, LIST_LENGTH, Workload
from phe import generate_paillier_keypair, util

from ppsr.exchange.terms import LARGEST_WEIGHT

_PRECISION = 1e-9


class PaperExchange:
    tolerance = 0.0

    def __init__(self, workload: Workload) -> None:
        if not util.HAVE_GMP:
            raise RuntimeError("phe is not using gmpy2, so the comparison would be unfair.")
        self.preferences = workload.items
        self._public, self._private = generate_paillier_keypair(n_length=KEY_BITS)

    def run(self, weights: np.ndarray) -> list[int]:
        similarities = [
            self._public.encrypt(similarity, _PRECISION)
            for similarity in (weights / LARGEST_WEIGHT).tolist()
        ]

        mask = self._public.encrypt(float(secrets.randbits(20)), _PRECISION)
        masked = [
            sum((similarities[member] for member in self.preferences.indices[start:end]), mask)
            for start, end in pairwise(self.preferences.indptr)
        ]

        degrees = np.array([self._private.decrypt(degree) for degree in masked])
        return np.argsort(-degrees)[:LIST_LENGTH].tolist()
