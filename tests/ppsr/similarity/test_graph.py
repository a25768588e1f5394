from math import log, sqrt

import numpy as np
import pytest

from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import SocialData, SocialGraph


def graph_of(accounts, *, follows=(), posts=(), likes=(), comments=(), reposts=(), **config):
    follows, *reactions = (
        np.array(pairs, dtype=int).reshape(-1, 2) for pairs in (follows, likes, comments, reposts)
    )
    return SocialGraph(SocialData(accounts, follows, posts, *reactions), SimilarityConfig(**config))


def test_equation_12_is_the_cosine_of_tf_idf_vectors():
    posts = [(0, "Jazz, the jazz"), (1, "jazz"), (0, "piano"), (2, "piano"), (3, "jazz xylophone")]
    # Of 4 accounts, 3 use "jazz" and 2 "piano". "The" is a stop word, and "xylophone" has 1 user.
    jazz = (1 + log(2)) * (1 + log((1 + 4) / (1 + 3)))
    piano = (1 + log(1)) * (1 + log((1 + 4) / (1 + 2)))
    length = sqrt(jazz**2 + piano**2)
    assert graph_of(4, posts=posts).publication_similarity(0) == pytest.approx(
        [1, jazz / length, piano / length, jazz / length]
    )


def test_equation_14_adds_the_cosines_of_followees_and_of_friends():
    # 0 follows 2, 3 and 4, of whom 2 and 3 follow back. 1 follows 2 and 4, and only 2 follows back.
    follows = [(0, 2), (0, 3), (0, 4), (2, 0), (3, 0), (1, 2), (1, 4), (2, 1)]
    graph = graph_of(5, follows=follows, follow_weight=0.7, friend_weight=0.3)
    expected = 0.7 * 2 / sqrt(3 * 2) + 0.3 * 1 / sqrt(2 * 1)
    assert graph.connection_similarity(0)[1] == pytest.approx(expected)
    assert graph.connection_similarity(1)[0] == pytest.approx(expected)


def test_equation_13_ignores_repeats_and_following_oneself():
    graph = graph_of(3, follows=[(0, 2), (0, 2), (0, 0), (1, 2)], follow_weight=1)
    assert graph.connection_similarity(0)[1] == pytest.approx(1 / sqrt(1 * 1))


def test_equation_15_divides_by_the_targets_own_count_and_so_is_asymmetric():
    graph = graph_of(
        2,
        likes=[(0, 10), (0, 11), (0, 12), (0, 13), (1, 10), (1, 10)],
        comments=[(0, 10), (0, 11), (1, 11), (1, 12), (1, 13)],
        reposts=[(0, 99), (1, 99), (1, 10)],
        like_weight=0.5,
        comment_weight=0.3,
        repost_weight=0.2,
    )
    assert graph.interaction_similarity(0)[1] == pytest.approx(
        0.5 * 1 / 4 + 0.3 * 1 / 2 + 0.2 * 1 / 1
    )
    assert graph.interaction_similarity(1)[0] == pytest.approx(
        0.5 * 1 / 1 + 0.3 * 1 / 3 + 0.2 * 1 / 2
    )


def test_zero_over_zero_is_zero():
    graph = graph_of(
        3, follows=[(1, 2)], posts=[(1, "jazz"), (2, "jazz")], likes=[(1, 5)], reposts=[(2, 5)]
    )
    assert graph.similarities(0).tolist() == [0, 0, 0]
    assert graph.similarities(1)[0] == 0
    assert graph_of(2).similarities(0).tolist() == [0, 0]


def test_equation_16_weighs_the_three_and_the_diffusion_comes_on_top():
    graph = graph_of(
        3,
        posts=[(0, "jazz"), (1, "jazz")],
        follows=[(0, 2), (1, 2)],
        likes=[(0, 7), (0, 8), (1, 7)],
        publication_weight=2,
        connection_weight=3,
        interaction_weight=5,
        follow_weight=0.5,
        like_weight=0.4,
        diffusion_weight=7,
        diffusion_steps=2,
        diffusion_damping=0.9,
    )
    equation_16 = 2 * 1 + 3 * (0.5 * 1) + 5 * (0.4 * 1 / 2)
    assert graph.profile_similarity(0)[1] == pytest.approx(equation_16)
    # The one path is 0, 2, 1, and account 2 has two ties. The target itself gets nothing.
    assert graph.similarities(0) == pytest.approx([0, equation_16 + 7 * 0.9 / 2, 7 / sqrt(2)])


def test_diffusion_sums_damped_paths_whichever_way_the_follows_point():
    # The chain 0, 1, 2, 3, 4, whose ends have one tie and the rest two.
    follows = [(1, 0), (1, 2), (2, 1), (3, 2), (3, 4)]
    graph = graph_of(5, follows=follows, diffusion_steps=3, diffusion_damping=0.5)
    end, middle = 1 / sqrt(1 * 2), 1 / sqrt(2 * 2)
    assert graph.diffusion(0)[1:] == pytest.approx(
        [
            end + 0.5**2 * (end * end * end + end * middle * middle),
            0.5 * end * middle,
            0.5**2 * end * middle * middle,
            0,
        ]
    )
    assert sorted(graph.tied_to(1)) == [0, 2]
    assert sorted(graph.tied_to(4)) == [3]


def test_a_path_through_a_hub_counts_for_less():
    # 0 reaches 2 through account 1, and 4 through account 3, which ten others follow too.
    follows = [(0, 1), (2, 1), (0, 3), (4, 3), *((fan, 3) for fan in range(5, 15))]
    closeness = graph_of(15, follows=follows, diffusion_steps=2).diffusion(0)
    assert closeness[2] / closeness[4] == pytest.approx(12 / 2)


@pytest.mark.parametrize("target", [-1, 2])
def test_a_target_outside_the_graph_is_refused(target):
    with pytest.raises(IndexError, match="no account"):
        graph_of(2).similarities(target)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("like_weight", -1),
        ("diffusion_weight", float("nan")),
        ("diffusion_steps", 0),
        ("diffusion_steps", 2.5),
        ("diffusion_steps", 21),
        ("diffusion_damping", 1.1),
    ],
)
def test_a_parameter_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        SimilarityConfig(**{name: value})
