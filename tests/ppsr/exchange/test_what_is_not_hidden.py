"""The limits that the threat model admits to are real. If one is closed, say so there."""

from dataclasses import replace
from random import Random

import numpy as np

from ppsr.exchange.decoder import Fit
from ppsr.exchange.groups import NO_GROUPS, regroup
from ppsr.exchange.tastes import whole_rows
from ppsr.exchange.terms import Method
from ppsr.exchange.weights import weigh
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import SocialData, SocialGraph
from tests.ppsr.exchange.people import ITEMS, invent_likes, likes_of, shares_of

LIKES = invent_likes(200)
GROUPS = regroup(NO_GROUPS, likes_of(LIKES))
VICTIM, *COMPANIONS = GROUPS.members()[0].tolist()


def shown_of_the_victims_group(table, groups=GROUPS):
    shares = shares_of(table, groups)
    assert len(shares.items) == ITEMS
    return shares.shown[shares.groups_of(COMPANIONS[:1])].toarray()[0]


def test_a_provider_can_read_the_order_of_a_groups_shares():
    shares, alone = shares_of(LIKES, GROUPS), np.array([VICTIM])
    row = whole_rows(shares.tastes_of(alone))
    listed = Fit.from_rows(shares, alone, row).decoder.lists(row)[0]
    likers = LIKES[[VICTIM, *COMPANIONS]].sum(axis=0)
    assert len(set(listed[:10]) & set(np.argsort(-likers)[:10])) >= 7


def test_what_a_whole_group_likes_is_known_of_each_member():
    table = np.arange(200)[:, None] % 4 == np.arange(40) % 4
    assert shares_of(table).shown.max() == 1


def test_two_false_shoppers_in_a_group_bring_out_a_third_persons_like():
    table = LIKES.copy()
    table[COMPANIONS] = np.arange(ITEMS) == 0
    table[COMPANIONS[:2]] = True
    is_shown = shown_of_the_victims_group(table) > 0
    assert (is_shown == LIKES[VICTIM])[1:].all()


def test_a_groups_shares_before_and_after_an_erasure_show_what_the_person_shared_with_it():
    table = LIKES.copy()
    table[VICTIM] = False
    before = shown_of_the_victims_group(LIKES)
    after = shown_of_the_victims_group(table, regroup(GROUPS, likes_of(table)))
    assert ((after < before) == (LIKES[VICTIM] & (before > 0))).all()


def test_one_follow_can_change_more_weight_than_the_bound_is_stated_for():
    follows, nothing = (
        np.argwhere(np.random.default_rng(0).random((400, 400)) < 0.02),
        np.empty((0, 2), int),
    )
    data = SocialData(400, follows, [], nothing, nothing, nothing)

    def weights(data):
        similarities = SocialGraph(data, SimilarityConfig()).similarities(0)
        return weigh(similarities, np.arange(400) > 0, Random(0), method=Method.STORED_ROWS)

    one_more = replace(data, follows=np.vstack([follows, [0, 399]]))
    assert np.abs(weights(one_more) - weights(data)).sum() > 30
