"""The sketch exchange's cryptography: each exchange, each row, and once for a pair of keys."""

import secrets

import numpy as np
from exchange_workload import KEY_BITS, Workload, cpu_seconds
from scipy.sparse import csr_array

from ppsr.exchange.commitments import generate_bases, verify_bases
from ppsr.exchange.key_proofs import prove_key, verify_key
from ppsr.exchange.paillier import generate_key
from ppsr.exchange.row_proofs import Statement, prove_row, prove_rows, verify_rows
from ppsr.exchange.sketches import draw_sketch_noise, read_sketch, sum_rows
from ppsr.exchange.tastes import group_tastes, whole_rows

CHUNK_ROWS = 128
# The first release's row was 1,024 slots of 53 bits in this many ciphertexts, with no proof.
UNPROVED_CIPHERTEXTS = 27


class SketchExchange:
    """Its constructor makes and proves the keys, and `upload` stores the rows."""

    def __init__(self, workload: Workload) -> None:
        self._rows = whole_rows(group_tastes(csr_array(workload.items, dtype=float)))
        self._key, bases = generate_key(KEY_BITS), verify_bases(generate_bases(KEY_BITS))
        # The prover's own check has filled the cache, and the provider's would be another process.
        verify_key.__wrapped__(self._key.public, bases, *prove_key(self._key, bases))
        self._statement = Statement(self._key.public, bases, b"benchmark")
        prove_row(self._key, self._statement, 0, self._rows[0].tolist())  # builds the tables
        self._stored: list[bytes] = []

    def upload(self) -> tuple[float, float, float]:
        """CPU seconds a row: to prove it, to check it, and for a row of the first release."""
        key, statement, totals = self._key, self._statement, np.zeros(3)
        for start in range(0, len(self._rows), CHUNK_ROWS):
            rows = self._rows[start : start + CHUNK_ROWS].tolist()
            sent, proving = cpu_seconds(self._prove, start, rows)
            proved, decoding = cpu_seconds(statement.decode, sent, len(rows))
            checking = decoding + cpu_seconds(verify_rows, statement, start, proved)[1]
            self._stored += [key.public.encode_ciphertexts([each.C]) for each in proved]
            totals += proving, checking, cpu_seconds(self._unproved, len(rows))[1]
        proving, checking, unproved = totals / len(self._rows)
        return proving, checking, unproved

    def time_exchange(self, weights: np.ndarray) -> float:
        """CPU seconds for one exchange with its noise, which is then checked in the clear."""
        (sketch, noise), seconds = cpu_seconds(self._exchange, weights)
        if sketch != (weights @ self._rows + noise).tolist():
            raise RuntimeError("The sketch is wrong.")
        return seconds

    def _prove(self, start: int, rows: list[list[int]]) -> bytes:
        return self._statement.encode(prove_rows(self._key, self._statement, start, rows))

    def _unproved(self, rows: int) -> None:
        public, count = self._key.public, rows * UNPROVED_CIPHERTEXTS
        public.decode_ciphertexts(
            public.encode_ciphertexts(self._key.encrypt_all([1] * count)), count
        )

    def _exchange(self, weights: np.ndarray) -> tuple[list[int], list[int]]:
        near, noise = np.flatnonzero(weights), draw_sketch_noise(1, secrets.SystemRandom())
        total = sum_rows(self._key.public, [self._stored[at] for at in near], weights[near], noise)
        return read_sketch(self._key, total, 1), noise
