"""Steps 2 and 3 by the stored-rows method, really encrypted. Its later steps are the same."""

from math import prod

import numpy as np
from gmpy2 import powmod

from ppsr.exchange.packing import ciphertexts_needed
from ppsr.exchange.paillier import PrivateKey
from ppsr.exchange.provider_rows import sum_rows
from ppsr.exchange.recommender_rows import decrypt_sums, encrypt_rows, unmask_degrees
from ppsr.exchange.terms import ROW_SLOT_BITS
from ppsr_tools.study.audit.freshness import added_factors, count_stale
from ppsr_tools.study.audit.report import Finding
from ppsr_tools.study.audit.subject import Subject

# Rows are slow to encrypt, so only some of one target's neighbours take part.
_NEIGHBOURS = 20
# A smaller mask would hardly hide a degree.
_SMALLEST_MASK = 2**16


def stored_row_findings(
    subject: Subject, provider_key: PrivateKey, row_key: PrivateKey
) -> list[Finding]:
    members = np.flatnonzero(subject.weights[0])[:_NEIGHBOURS]
    weights, preferences = subject.weights[0, members], subject.preferences[members].toarray()
    degrees, public = weights @ preferences, row_key.public
    slots = len(degrees)

    rows = [encrypt_rows(row_key, row[None]) for row in preferences]
    masked = sum_rows(provider_key, public, rows, weights, slots)
    unmasked = unmask_degrees(row_key, provider_key.public, masked.sums, masked.masks, slots)
    masks = decrypt_sums(row_key, masked.sums, slots) - degrees

    width = ciphertexts_needed(public, slots, ROW_SLOT_BITS)
    weighed = [
        [powmod(each, weight, public.modulus) for each in public.decode_ciphertexts(row, width)]
        for row, weight in zip(rows, weights.tolist(), strict=True)
    ]
    bare = [prod(column) for column in zip(*weighed, strict=True)]
    return [
        Finding(
            "rows_match_clear",
            "Stored rows: degrees unlike those in the clear",
            None,
            sum(
                provider_key.decrypt(each) != degree
                for each, degree in zip(unmasked, degrees.tolist(), strict=True)
            ),
            at_most=0,
        ),
        Finding(
            "rows_masked",
            "Stored rows: sums without a large mask of their own",
            None,
            slots - len(np.unique(masks[masks >= _SMALLEST_MASK])),
            at_most=0,
        ),
        Finding(
            "rows_rerandomised",
            "Stored rows: sums that were not re-randomised",
            None,
            count_stale(added_factors(public, bare, masked.sums)),
            at_most=0,
        ),
    ]
