from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from ppsr.federation.checks import check
from ppsr.federation.graph import fuse
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from tests.federations import coded_data, seeded_upload

FAULTS = {
    "items out of order": lambda u: {"items": u.items[::-1]},
    "a group twice": lambda u: {"groups": np.vstack([u.groups[:1], u.groups[:-1]])},
    "a core item that is none": lambda u: {"core": u.core + len(u.items)},
    "a missing count": lambda u: {"item_likes": u.item_likes[1:]},
    "a negative count": lambda u: {"group_likes": -u.group_likes},
    "a count under five": lambda u: {"pair_likes": np.minimum(u.pair_likes, 4)},
    "a pair twice": lambda u: {"pair_likes": u.pair_likes + u.pair_likes.T},
    "a small group": lambda u: {"group_sizes": u.group_sizes * 0 + 19},
    "no users": lambda u: {"users": 0},
    "too many users": lambda u: {"users": 2**63},
    "facts of two parts": lambda u: {"facts": u.facts[:, :2]},
    "a short key id": lambda u: {"key_id": b"x"},
}


def test_an_upload_survives_the_wire(uploads):
    decoded = Upload.decode(uploads["a"].encode())

    for name, value in vars(uploads["a"]).items():
        assert np.array_equal(getattr(decoded, name), value)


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
    fields[2][0] = shape

    with pytest.raises(FederationError):
        Upload.decode(msgspec.msgpack.encode(fields))


@pytest.mark.parametrize("body", [b"", b"{}", b"\x91" * 100_000, bytes(Upload.LIMIT + 1)], ids=len)
def test_other_bytes_are_refused(body):
    with pytest.raises(FederationError):
        Upload.decode(body)


def test_damaged_bytes_are_refused_or_can_be_checked_and_fused():
    own = coded_data(0, users=100, items=range(6))
    body, random = seeded_upload(own).encode(), np.random.default_rng(0)
    survivors = []
    for place in random.integers(len(body), size=300):
        damaged = body[:place] + random.bytes(1) + body[place + 1 :]
        with suppress(FederationError):
            survivors.append(Upload.decode(damaged))

    assert 0 < len(survivors) < 300
    for upload in survivors:
        assert check(upload, own).reason
        fuse({"a": upload}).validate()
