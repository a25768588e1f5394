from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation.estimates import Excess, like_rates
from ppsr.federation.graph import UNIT, Graph, fuse, member_weights
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload


def tiny(users, items, likes):
    """All of its users are in one group, and ten of them like each two items."""
    return Upload(
        key_id=bytes(16),
        items=np.array(items, dtype=np.uint64),
        core=np.arange(len(items)),
        groups=np.array([[7, 7]], dtype=np.uint64),
        group_likes=np.array([likes]),
        pair_likes=np.triu(np.full((len(items), len(items)), 10), 1),
        facts=np.zeros((0, 3), dtype=np.uint64),
        users=users,
        item_likes=np.array(likes),
        group_sizes=np.array([users]),
        labels=b"",
    )


def test_a_fusion_worked_by_hand():
    graph = fuse({"a": tiny(400, [1, 2], [100, 40]), "b": tiny(1200, [2, 3], [600, 20])})

    assert graph.weights.tolist() == [200, 900]
    assert (graph.group_likes / UNIT).tolist() == [[50, 20 + 450, 15]]
    assert (graph.pair_likes / UNIT).tolist() == [[0, 5, 0], [0, 0, 7.5], [0, 0, 0]]
    assert like_rates(graph) == pytest.approx([50 / 220, 470 / 1120, 15 / 920])
    # Members compare this across machines and releases.
    assert graph.digest().hex().startswith("67e043013684268c0fd0fd5a8485aa9b")


def test_the_order_of_the_uploads_and_the_wire_change_nothing(uploads, graph):
    received = {name: Upload.decode(uploads[name].encode()) for name in reversed(uploads)}

    assert fuse(received).encode() == graph.encode() == Graph.decode(graph.encode()).encode()


def test_no_member_outweighs_all_the_others():
    weights = member_weights(np.array([2_000, 3_000, 40_000_000]))

    assert weights[0] < weights[1] < weights[2] == weights[0] + weights[1]


def test_a_count_above_its_group_counts_as_the_whole_group():
    graph = fuse({"a": tiny(400, [1], [40_000])})

    assert graph.item_likes.max() == 400
    assert graph.group_likes.max() == graph.weights[0] * UNIT


def test_uploads_under_different_keys_or_none_are_refused(uploads):
    for given in ({}, uploads | {"b": replace(uploads["b"], key_id=bytes(16))}):
        with pytest.raises(FederationError):
            fuse(given)


def test_the_graph_keeps_the_best_within_its_limits(monkeypatch):
    monkeypatch.setattr("ppsr.federation.graph.MOST_FUSED_CORE", 2)

    graph = fuse({"a": tiny(400, [1, 2], [100, 10]), "b": tiny(400, [2, 3], [10, 90])})

    assert graph.items[graph.core].tolist() == [1, 3]
    assert not graph.pair_likes.any()


def test_estimates_are_free_of_the_bias_of_dropped_cells(graph):
    rare = like_rates(graph)[graph.core] < 0.05
    excess = Excess.of_pairs(graph).likes[np.ix_(rare, rare)]
    raw = (graph.pair_likes + graph.pair_likes.T)[np.ix_(rare, rare)] / UNIT

    assert abs(excess.mean()) < raw.mean() / 5
