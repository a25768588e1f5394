from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from ppsr.federation.checks import Evidence, check
from ppsr.federation.graph import Graph, fuse
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from tests.federations import coded_data, seeded_upload

COHORT_FAULTS = {
    "items out of order": lambda c: {"items": c.items[::-1]},
    "a group twice": lambda c: {"groups": np.vstack([c.groups[:1], c.groups[:-1]])},
    "a core item that is none": lambda c: {"core": c.core + len(c.items)},
    "a missing sum": lambda c: {"item_likes": c.item_likes[1:]},
    "a sum that is no number": lambda c: {"group_likes": c.group_likes * np.nan},
    "a huge sum": lambda c: {"pair_likes": c.pair_likes * 1e30},
    "a pair twice": lambda c: {"pair_likes": c.pair_likes + c.pair_likes.T},
    "an empty group": lambda c: {"group_sizes": c.group_sizes * 0},
    "no users": lambda c: {"users": 0},
    "too many users": lambda c: {"users": 2**63},
    "endless noise": lambda c: {"mu": 0.0},
    "a depth that is no number": lambda c: {"depth": float("nan")},
    "items withheld": lambda c: {"catalogue": 10**6},
}
FAULTS = {
    "facts of two parts": lambda u: {"facts": u.facts[:, :2]},
    "a short key id": lambda u: {"key_id": b"x"},
    "no cohort": lambda u: {"cohorts": []},
    "a cohort twice": lambda u: {"cohorts": u.cohorts * 2},
    "five cohorts": lambda u: {
        "cohorts": [replace(u.cohorts[0], id=bytes([n] * 16)) for n in range(5)]
    },
} | {
    name: lambda u, fault=fault: {"cohorts": [replace(u.cohorts[0], **fault(u.cohorts[0]))]}
    for name, fault in COHORT_FAULTS.items()
}


def test_an_upload_survives_the_wire(uploads):
    sent, decoded = uploads["a"], Upload.decode(uploads["a"].encode())

    assert (decoded.key_id, decoded.labels) == (sent.key_id, sent.labels)
    assert np.array_equal(decoded.facts, sent.facts)
    for name, value in vars(sent.cohorts[0]).items():
        assert np.array_equal(getattr(decoded.cohorts[0], name), value)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_upload_is_refused(uploads, fault):
    body = replace(uploads["a"], **FAULTS[fault](uploads["a"])).encode()

    with pytest.raises(FederationError, match="Not a valid upload"):
        Upload.decode(body)


def test_the_same_upload_in_other_bytes_is_refused(uploads):
    body = uploads["a"].encode()
    version_as_a_wider_integer = body[:1] + b"\xcc" + body[1:]

    with pytest.raises(FederationError, match="not canonical"):
        Upload.decode(version_as_a_wider_integer)


@pytest.mark.parametrize("shape", [[2**40], [-1], [], [1, 1]])
def test_a_claimed_shape_allocates_nothing(uploads, shape):
    fields = msgspec.msgpack.decode(uploads["a"].encode())
    fields[3][0] = shape

    with pytest.raises(FederationError):
        Upload.decode(msgspec.msgpack.encode(fields))


@pytest.mark.parametrize("body", [b"", b"{}", b"\x91" * 100_000, bytes(Upload.LIMIT + 1)], ids=len)
def test_other_bytes_are_refused(body):
    with pytest.raises(FederationError):
        Upload.decode(body)


def test_damaged_bytes_are_refused_or_can_be_checked_and_fused():
    own = coded_data(0, users=300, items=range(6))
    body, random = seeded_upload(own).encode(), np.random.default_rng(0)
    survivors = []
    for place in random.integers(len(body), size=300):
        damaged = body[:place] + random.bytes(1) + body[place + 1 :]
        with suppress(FederationError):
            survivors.append(Upload.decode(damaged))

    assert 0 < len(survivors) < 300
    for upload in survivors:
        assert check(upload, Evidence(own.terms, own.keys, Upload.decode(body).cohorts[0])).reason
        Graph.decode(fuse({"a": upload}).encode())
