from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation.graph import Graph, cohort_weights, fuse
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Cohort, Upload


def tiny(users, items, likes):
    """Its users are in two equal groups, and each two of its items have a sum of ten."""
    size = len(items)
    cohort = Cohort(
        id=bytes([size, *items]).ljust(16),
        mu=1.0,
        columns=1,
        users=users,
        depth=1.0,
        catalogue=size,
        items=np.array(items, dtype=np.uint64),
        item_likes=np.array(likes, dtype=np.float32),
        core=np.arange(size),
        groups=np.array([[7, 7], [8, 8]], dtype=np.uint64),
        group_sizes=np.array([users // 2] * 2),
        group_likes=np.array([[30] * size, [10] * size], dtype=np.float32),
        pair_likes=np.triu(np.full((size, size), 10, dtype=np.float32), 1),
    )
    return Upload(bytes(16), [cohort], np.zeros((0, 3), dtype=np.uint64), b"")


def test_a_fusion_worked_by_hand():
    uploads = {"a": tiny(1000, [1, 2], [500, 200]), "b": tiny(2000, [2, 3], [1000, 400])}
    graph = fuse(uploads)

    assert cohort_weights([*uploads.values()]) == pytest.approx([200, 2000 / 3])
    assert graph.rates == pytest.approx([0.5, (3 * 0.2 + 10 * 0.5) / 13, 0.2], abs=0.001)
    effects = np.sqrt(2) * np.array([0.02, (3 * 0.02 + 10 * 0.01) / 13, 0.01])
    assert graph.group_effects == pytest.approx(np.array([effects, -effects]))
    assert graph.pair_effects == pytest.approx(np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]]) / 100)
    # Members compare this across machines and releases.
    assert graph.digest().hex().startswith("9bd2ee90b91f16f8f1eac763d2dc94e2")


def test_two_cohorts_of_one_member_are_fused_as_two_members_would_be():
    first, second = tiny(900, [1, 2], [500, 200]), tiny(600, [2, 3], [100, 400])
    apart = fuse({"a": first, "b": second})

    together = fuse({"a": replace(first, cohorts=first.cohorts + second.cohorts)})

    assert together.users.tolist() == [1500]
    for name in ("rates", "group_effects", "pair_effects"):
        assert np.array_equal(getattr(together, name), getattr(apart, name))


def test_the_order_of_the_uploads_and_the_wire_change_nothing(uploads, graph):
    received = {name: Upload.decode(uploads[name].encode()) for name in reversed(uploads)}

    assert fuse(received).encode() == graph.encode() == Graph.decode(graph.encode()).encode()


def test_no_member_outweighs_all_the_others():
    weights = cohort_weights([tiny(n, [1], [9]) for n in (2_000, 3_000, 40_000_000)])
    as_both, _ = cohort_weights([tiny(5_000, [1], [9])] * 2)

    assert weights[0] < weights[1] < weights[2] == as_both


def test_a_count_above_the_users_counts_as_all_of_them():
    graph = fuse({"a": tiny(400, [1], [40_000])})

    assert graph.rates == pytest.approx([1], abs=0.001)


def test_uploads_under_different_keys_or_none_are_refused(uploads):
    for given in ({}, uploads | {"b": replace(uploads["b"], key_id=bytes(16))}):
        with pytest.raises(FederationError):
            fuse(given)


def test_the_graph_keeps_the_best_within_its_limits(monkeypatch):
    monkeypatch.setattr("ppsr.federation.graph.MOST_FUSED_CORE", 2)

    graph = fuse({"a": tiny(400, [1, 2], [100, 10]), "b": tiny(400, [2, 3], [10, 90])})

    assert graph.items[graph.core].tolist() == [1, 3]
    assert not graph.pair_effects.any()


def test_a_rate_that_noise_explains_counts_for_little():
    graph = fuse({"a": tiny(200, [1, 2, 3], [5, 50, -4])})

    assert graph.rates == pytest.approx([0.0025, 0.25, 0], abs=0.003)
