"""The audit of the sketch exchange: its protections, and what a curious recommender learns.

The provider decrypts nothing, so a curious one has only ciphertexts to study. The bars are the
audit's own, so that weakening a default of the product does not move them.
"""

import math
from random import Random

import numpy as np
from gmpy2 import powmod
from scipy.special import expit
from sklearn.preprocessing import scale

from ppsr.arrays import Floats, Integers
from ppsr.exchange.commitments import generate_bases, product, verify_bases
from ppsr.exchange.paillier import generate_key
from ppsr.exchange.proofs import ProofError
from ppsr.exchange.row_proofs import Statement, prove_row, prove_vector, verify_rows
from ppsr.exchange.sketches import noise_deviation, read_sketch, sum_rows
from ppsr.exchange.terms import LARGEST_WEIGHT
from ppsr_tools.study.audit import curious_recommender as curious
from ppsr_tools.study.audit.encrypted import added_factors, count_stale
from ppsr_tools.study.audit.protections import STANDARD_ERRORS, fresh_spread
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.simulation import PaperExchange, Simulation, Sketched

LONGEST_ROW = 256
LARGEST_MU = 1
# As many as the default budget allows in a year.
REPEATS = 4
# Rows are slow to prove, so only some of one target's neighbours are really encrypted.
_ENCRYPTED_ROWS = 20
_FIT_STEPS, _FIT_RATE = 40, 0.3


def protection_findings(run: Simulation, played: Sketched) -> list[Finding]:
    noise = played.sketches - run.weights @ played.rows
    return [
        Finding(
            "noise",
            "Fresh noise: its standard deviation ÷ the most that one neighbour adds (1 ÷ μ)",
            None,
            fresh_spread(noise) / (LARGEST_WEIGHT * LONGEST_ROW),
            at_least=(1 - STANDARD_ERRORS * math.sqrt(9 / 8 / noise.size)) / LARGEST_MU,
            enough_data=len(noise) >= 10,
        ),
        Finding(
            "row_length",
            "The longest row",
            None,
            float(np.linalg.norm(played.rows, axis=1).max()),
            at_most=LONGEST_ROW,
        ),
        *_encrypted_findings(run, played.rows, noise[0]),
    ]


def _encrypted_findings(run: Simulation, rows: Integers, noise: Integers) -> list[Finding]:
    members = np.flatnonzero(run.weights[0])[:_ENCRYPTED_ROWS]
    weights, rows = run.weights[0, members], rows[members]
    key = generate_key()
    public, statement = key.public, Statement(key.public, verify_bases(generate_bases()), b"audit")
    # Each row twice, since equal rows must not give equal ciphertexts.
    proved = [prove_row(key, statement, at, row) for at, row in enumerate(rows.tolist() * 2)]
    verify_rows(statement, 0, proved)
    stored = [public.encode_ciphertexts([each.C]) for each in proved[: len(rows)]]
    sums = [sum_rows(public, stored, weights, noise.tolist()) for _ in range(2)]
    sketch = read_sketch(key, sums[0], run.settings.mu)
    terms = zip(proved, weights.tolist(), strict=False)
    bare = product((powmod(row.C, weight, public.modulus) for row, weight in terms), public.modulus)

    def is_accepted(first_entry: int) -> bool:
        try:
            verify_rows(statement, 0, [prove_vector(key, statement, 0, [first_entry, *[0] * 35])])
        except ProofError:
            return False
        return True

    faults = {
        "encrypted_matches_clear": (
            "Encrypted sketches unlike the one played in the clear",
            int(sketch != (weights @ rows + noise).tolist()),
        ),
        "rows_randomised": (
            "Encrypted rows without randomness of their own",
            count_stale([each.C % public.modulus for each in proved]),
        ),
        "rerandomised": (
            "Sums that were not re-randomised",
            count_stale(added_factors(public, [bare, bare], b"".join(sums))),
        ),
        "oversized_rows": (
            "Oversized rows that the provider accepts",
            sum(map(is_accepted, (LONGEST_ROW + 1, 2**16, 2**32))),
        ),
    }
    return [Finding(name, words, None, count, at_most=0) for name, (words, count) in faults.items()]


def recommender_findings(
    run: Simulation, played: Sketched, paper: list[PaperExchange], sampled: int, source: Random
) -> list[Finding]:
    """`played` has a sketch for every target, and `paper` a ranking for each of the first few."""
    deviation = float(noise_deviation(run.settings.mu))
    repeats = [run.sketch(played.rows, run.weights[:sampled], source) for _ in range(REPEATS)]
    total = float(run.weights[0].sum())
    once = fit_weights(played.rows, played.sketches / total, total, deviation)
    often = fit_weights(
        played.rows, np.mean(repeats, axis=0) / total, total, deviation / REPEATS**0.5
    )
    from_taste = curious.shared_taste(run.all_preferences, run.is_target.argmax(axis=1))
    from_both = scale(once.astype(float), axis=1) + scale(from_taste, axis=1)
    return curious.findings_from(run, paper, once, (REPEATS, often), from_taste, from_both)


def fit_weights(rows: Integers, means: Floats, total: float, deviation: float) -> Floats:
    """Targets × members, higher for those who probably weigh more.

    It finds the most even weights whose mean row is each of `means`, to within the noise, by
    ascent on the dual of that maximum-entropy problem.
    """
    centre = rows.mean(axis=0)
    centred, wanted = (rows - centre).astype(np.float32), (means - centre).astype(np.float32)
    slack = 3 * (deviation / total) ** 2
    curvature = centred.T @ centred / len(rows) + slack * np.eye(rows.shape[1])
    step = (_FIT_RATE * np.linalg.inv(curvature)).astype(np.float32)
    even, pulls = math.log(total / LARGEST_WEIGHT / len(rows)), np.zeros_like(wanted)
    for _ in range(_FIT_STEPS):
        weights = expit(pulls @ centred.T + even)
        explained = weights @ centred / weights.sum(axis=1, keepdims=True)
        pulls += (wanted - explained - slack * pulls) @ step
    return np.asarray(pulls @ centred.T)
