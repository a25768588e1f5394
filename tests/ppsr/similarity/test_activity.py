"""A target's present activity against an older graph, compared with a graph built anew."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import Activity, SocialData, SocialGraph
from tests.ppsr.similarity.test_links import ACCOUNTS, WORDS, activity, data_of, split

# The newer data has this many more accounts.
NEW = 6
ONLY_WORDS = SimilarityConfig(
    publication_weight=1, connection_weight=0, interaction_weight=0, diffusion_weight=0
)


def present(random, target):
    """It follows old and new accounts, and reacts to old and new posts."""
    others = np.setdiff1d(np.arange(ACCOUNTS + NEW), [target])
    followees = random.choice(others, random.integers(len(others)), replace=False)
    posts = [" ".join(random.choice([*WORDS, "unheard", "the"], 8)) for _ in range(3)]
    reactions = (random.choice(ACCOUNTS + NEW, size, replace=False).tolist() for size in (9, 4, 0))
    return Activity(target, followees, posts, *reactions)


def rebuilt(old, now, config, linked):
    def with_theirs(pairs, values):
        theirs = np.array([(now.position, value) for value in values], int).reshape(-1, 2)
        return np.vstack([pairs[pairs[:, 0] != now.position], theirs])

    posts = [post for post in old.posts if post[0] != now.position]
    data = SocialData(
        ACCOUNTS + NEW,
        with_theirs(old.follows, now.followees),
        posts + [(now.position, text) for text in now.posts],
        with_theirs(old.likes, now.likes),
        with_theirs(old.comments, now.comments),
        with_theirs(old.reposts, now.reposts),
    )
    graph = SocialGraph(data, config, np.append(linked, now.position))
    return graph.similarities(now.position)[:ACCOUNTS]


def as_known(now):
    """What is new has no position in the older graph."""
    position = now.position if now.position < ACCOUNTS else -1
    return replace(
        now, position=position, followees=np.where(now.followees < ACCOUNTS, now.followees, -1)
    )


@pytest.mark.parametrize("use_unlinked", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_follows_and_reactions_count_as_after_a_rebuild(seed, use_unlinked):
    random, linked, unlinked = split(seed)
    config = SimilarityConfig(publication_weight=0, use_unlinked=use_unlinked)
    bare, busy, newcomer = linked[0], linked[1], ACCOUNTS
    old = data_of(activity(random, linked[1:]), activity(random, unlinked))
    graph = SocialGraph(old, config, linked)
    for target in (bare, busy, newcomer):
        now = present(random, target)
        expected = rebuilt(old, now, config, linked)
        assert expected.any()
        assert graph.similarities_of(as_known(now)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_all_of_it_counts_as_after_a_rebuild_if_the_target_took_up_no_word_and_dropped_none(seed):
    random, linked, unlinked = split(seed)
    old = data_of(activity(random, linked), activity(random, unlinked))
    target = old.posts[0][0]
    posts = [text for author, text in old.posts if author == target]
    now = replace(present(random, target), posts=posts + posts[:1] * 2)
    row = SocialGraph(old, SimilarityConfig(), linked).similarities_of(as_known(now))
    assert row == pytest.approx(rebuilt(old, now, SimilarityConfig(), linked), abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_present_words_are_weighed_by_how_rare_they_were(seed):
    random, linked, unlinked = split(seed)
    old = data_of(activity(random, linked), activity(random, unlinked))
    now = present(random, ACCOUNTS)
    texts = [" ".join(text for author, text in old.posts if author == each) for each in linked]
    vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True)
    expected = vectorizer.fit_transform(texts) @ vectorizer.transform([" ".join(now.posts)]).T
    row = SocialGraph(old, ONLY_WORDS, linked).similarities_of(as_known(now))
    assert expected.nnz
    assert row[linked] == pytest.approx(expected.toarray().ravel())
    assert not row[unlinked].any()


def test_the_activity_of_an_account_that_is_not_linked_counts_for_nothing():
    random, linked, unlinked = split(0)
    graph = SocialGraph(data_of(activity(random, linked)), SimilarityConfig(), linked)
    row = graph.similarities_of(as_known(present(random, unlinked[0])))
    assert np.array_equal(row, graph.similarities(unlinked[0]))
