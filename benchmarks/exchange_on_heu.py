"""Baseline: our candidates, noise and shuffle on SecretFlow HEU, a ciphertext for each candidate.

Every step is one call to HEU's vectorised C++ interface. Nothing is serialised or validated.
"""

import secrets
from itertools import pairwise

import numpy as np
from exchange_workload import KEY_BITS, LIST_LENGTH, NOISE_TOLERANCE, Workload
from heu import numpy as heu_numpy  # type: ignore[import-not-found]
from heu.phe import SchemaType  # type: ignore[import-not-found]

from ppsr.exchange.blinding import BlindingConfig, draw_blinding
from ppsr.exchange.recommender_side import unshuffle


class HeuExchange:
    tolerance = NOISE_TOLERANCE

    def __init__(self, workload: Workload) -> None:
        self.preferences = workload.candidates
        self._kit = heu_numpy.setup(SchemaType.ZPaillier, KEY_BITS)
        self._likers = [
            self.preferences.indices[start:end].tolist()
            for start, end in pairwise(self.preferences.indptr)
        ]
        self._config = BlindingConfig(slots=len(self._likers))

    def run(self, weights: np.ndarray) -> list[int]:
        kit = self._kit
        encrypted_weights = kit.encryptor().encrypt(kit.array(weights))

        blinding = draw_blinding(len(self._likers), self._config, secrets.SystemRandom())
        likers = [self._likers[column] for column in blinding.shuffle]
        degrees = kit.evaluator().batch_select_sum(encrypted_weights, likers)
        # As in ours, encrypting the noise is also what re-randomises the sums.
        noise = kit.encryptor().encrypt(kit.array(np.array(blinding.noise)))
        blinded = kit.evaluator().add(degrees, noise)

        noisy_degrees = kit.decryptor().decrypt(blinded).to_numpy()
        return unshuffle(blinding.shuffle, np.argsort(-noisy_degrees)[:LIST_LENGTH].tolist())
