"""Only what a linked account did counts."""

import numpy as np
import pytest

from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import SocialData, SocialGraph

ACCOUNTS = 30
EVERYONE = np.arange(ACCOUNTS)
WORDS = [f"word{n}" for n in range(60)]


def activity(random, actors):
    """Follows, posts and three kinds of reaction, each row starting with who did it."""

    def pairs(each):
        size = each * len(actors)
        return np.column_stack([random.choice(actors, size), random.integers(ACCOUNTS, size=size)])

    posts = [(author, " ".join(random.choice(WORDS, 5))) for author, _ in pairs(2).tolist()]
    return [pairs(5), posts, pairs(3), pairs(2), pairs(2)]


def data_of(*activities):
    follows, posts, *reactions = zip(*activities, strict=True)
    every_post = [post for some in posts for post in some]
    return SocialData(ACCOUNTS, np.vstack(follows), every_post, *map(np.vstack, reactions))


def rows(graph):
    return np.array([graph.similarities(target) for target in EVERYONE])


def split(seed):
    random = np.random.default_rng(seed)
    return random, *np.split(random.permutation(ACCOUNTS), [random.integers(5, 25)])


@pytest.mark.parametrize("seed", range(8))
def test_nothing_that_an_unlinked_account_did_changes_a_single_bit(seed):
    random, linked, unlinked = split(seed)
    theirs, config = activity(random, linked), SimilarityConfig()
    expected = rows(SocialGraph(data_of(theirs), config, linked))
    assert expected[np.ix_(linked, linked)].any()
    for _ in range(2):
        data = data_of(activity(random, unlinked), theirs)
        assert np.array_equal(rows(SocialGraph(data, config, linked)), expected)


@pytest.mark.parametrize("seed", range(4))
def test_all_that_a_linked_account_did_counts_also_towards_an_unlinked_one(seed):
    random, linked, unlinked = split(seed)
    theirs = activity(random, linked)
    # Words are weighed by the number of accounts that count, so the next test has them.
    config = SimilarityConfig(publication_weight=0)
    graph = SocialGraph(data_of(theirs, activity(random, unlinked)), config, linked)
    assert rows(graph) == pytest.approx(rows(SocialGraph(data_of(theirs), config)))


def test_a_words_rarity_is_among_the_linked_accounts():
    random = np.random.default_rng(0)
    linked, unlinked = np.split(EVERYONE, [12])
    theirs, config, nothing = activity(random, linked), SimilarityConfig(), np.zeros((0, 2), int)
    graph = SocialGraph(data_of(theirs, activity(random, unlinked)), config, linked)
    alone = SocialGraph(SocialData(12, nothing, theirs[1], *[nothing] * 3), config)
    for target in linked:
        expected = alone.publication_similarity(target)
        assert graph.publication_similarity(target)[linked] == pytest.approx(expected)


def test_changing_the_links_gives_what_a_rebuild_would_and_leaves_the_original():
    random, config = np.random.default_rng(0), SimilarityConfig()
    data = data_of(activity(random, EVERYONE))
    first = graph = SocialGraph(data, config)
    before = rows(first)
    for count in (20, 0, 7, 29):
        linked = random.permutation(ACCOUNTS)[:count]
        graph = graph.with_links(linked)
        assert np.array_equal(rows(graph), rows(SocialGraph(data, config, linked)))
    assert np.array_equal(rows(first), before)


def test_a_provider_may_opt_in_to_counting_everyone():
    random, linked, _ = split(0)
    data = data_of(activity(random, EVERYONE))
    opted_in = rows(SocialGraph(data, SimilarityConfig(use_unlinked=True), linked))
    assert np.array_equal(opted_in, rows(SocialGraph(data, SimilarityConfig())))
    assert not np.allclose(opted_in, rows(SocialGraph(data, SimilarityConfig(), linked)))
