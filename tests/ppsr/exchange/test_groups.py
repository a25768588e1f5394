"""Groups have the right sizes, keep their members, and hide each one's likes."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsr.exchange.decoder import Fit
from ppsr.exchange.groups import NO_GROUPS, regroup
from ppsr.exchange.tastes import whole_rows
from tests.ppsr.exchange.people import GENRES, ITEMS, invent_likes, likes_of, shares_of

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1)


def sets_of(groups):
    return {frozenset(groups.users[members].tolist()) for members in groups.members()}


def group_of(groups, user):
    return next(group for group in sets_of(groups) if user in group)


def only(table, users):
    return table & np.isin(np.arange(len(table)), list(users))[:, None]


@seeded
@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), seeds)
def test_everyone_with_a_like_is_in_a_group_of_20_to_39_whoever_comes_and_goes(shares, seed):
    rng, table, groups = np.random.default_rng(seed), invent_likes(250, seed), NO_GROUPS
    for share in shares:
        is_present = rng.random((len(table), 1)) < share
        known = table & is_present & (rng.random(table.shape) < rng.random())
        groups, (likers,) = regroup(groups, likes_of(known)), np.nonzero(known.any(axis=1))
        assert groups.users.tolist() == (likers.tolist() if len(likers) >= 40 else [])
        assert all(20 <= len(group) <= 39 for group in sets_of(groups))


@pytest.mark.parametrize("table", [np.ones((900, 5), bool), np.eye(100, dtype=bool)])
def test_users_who_cannot_be_told_apart_are_grouped_all_the_same(table):
    assert all(20 <= len(group) <= 39 for group in sets_of(regroup(NO_GROUPS, likes_of(table))))


def test_a_group_shares_a_taste():
    groups = sets_of(regroup(NO_GROUPS, likes_of(invent_likes(900))))
    purity = [np.bincount(np.array([*group]) % GENRES).max() / len(group) for group in groups]
    assert np.mean(purity) > 0.9


@seeded
@given(seeds)
def test_swapping_two_users_likes_within_a_group_changes_no_row_and_no_decoder(seed):
    rng = np.random.default_rng(seed)
    table = invent_likes(130, seed)
    groups = regroup(NO_GROUPS, likes_of(table))
    # The provider chooses who is linked, and sends any sketches.
    panel = np.sort(rng.choice(len(table), rng.integers(1, len(table)), replace=False))
    sketches = rng.integers(-(10**5), 10**5, (len(panel), 32))

    def rows_and_decoder(table):
        shares = shares_of(table, groups)
        rows = whole_rows(shares.tastes_of(panel))
        fit = Fit.from_rows(shares, panel, rows).learn(panel, sketches, 10.0**6)
        return rows.tolist(), [array.tolist() for array in vars(fit.decoder).values()]

    def swapped(*pair):
        changed = table.copy()
        changed[list(pair)] = table[list(pair[::-1])]
        return changed

    first = rng.choice(np.intersect1d(panel, groups.users))
    companion = rng.choice(list(group_of(groups, first) - {first}))
    stranger = rng.choice(np.setdiff1d(groups.users, list(group_of(groups, first))))
    assert rows_and_decoder(swapped(first, companion)) == rows_and_decoder(table)
    assert rows_and_decoder(swapped(first, stranger)) != rows_and_decoder(table)


def test_a_like_shows_in_a_group_only_once_three_of_it_have_it():
    table = np.pad(invent_likes(200), ((0, 0), (0, 1)))
    groups = regroup(NO_GROUPS, likes_of(table))
    first, *others = groups.members()

    def shares_with(likers):
        table[:, ITEMS] = np.isin(np.arange(len(table)), groups.users[likers])
        shares = shares_of(table, groups)
        return shares.table(np.arange(len(shares.sizes)))[:, shares.items == ITEMS].ravel()

    assert not len(shares_with(first[:2]))
    assert set(shares_with([*first[:2], others[0][0]])) == {3 / len(groups.users)}
    assert shares_with(first[:3]).tolist() == [pytest.approx(3 / len(first))] + [0] * len(others)


def test_one_like_in_the_only_group_where_an_item_is_not_shown_adds_nothing():
    table = np.pad(invent_likes(60), ((0, 0), (0, 1)))
    groups = regroup(NO_GROUPS, likes_of(table))
    first, second = groups.members()
    table[[first[0], *second[:3]], ITEMS] = True
    assert shares_of(table, groups).table(np.arange(2))[:, -1].tolist() == [0, pytest.approx(0.1)]


def test_people_who_like_one_thing_are_not_grouped_by_it():
    table = np.arange(1000)[:, None] % 20 == np.arange(20)
    shares = shares_of(table)
    assert shares.shown.max(axis=1).mean() < 0.4


def test_other_likes_alone_move_nobody():
    groups = regroup(NO_GROUPS, likes_of(table := invent_likes(300)))
    # As many as before, but those of another genre.
    assert sets_of(regroup(groups, likes_of(np.roll(table, 1, axis=1)), seed=1)) == sets_of(groups)


def test_newcomers_join_their_like_and_move_nobody():
    table = invent_likes(312)
    before = regroup(NO_GROUPS, likes_of(only(table, range(300))))
    after = regroup(before, likes_of(table))
    newcomers = set(range(300, 312))
    assert {group - newcomers for group in sets_of(after)} == sets_of(before)
    for user in newcomers:
        genres = Counter(other % GENRES for other in group_of(after, user))
        assert genres.most_common(1)[0][0] == user % GENRES


def test_a_group_that_has_shrunk_merges_whole_and_the_rest_stay():
    table = invent_likes(300)
    before = regroup(NO_GROUPS, likes_of(table))
    left = frozenset(sorted(group_of(before, 0))[:5])
    erased = group_of(before, 0) - left
    after = regroup(before, likes_of(only(table, set(range(300)) - erased)))
    (merged,) = sets_of(after) - sets_of(before)
    assert left < merged
    assert merged - left in sets_of(before)


def test_a_person_moves_only_once_they_like_twice_as_much():
    table = invent_likes(300)
    table[0] = np.arange(ITEMS) < 2 * GENRES
    table[0] &= np.arange(ITEMS) % GENRES == 0
    groups = regroup(NO_GROUPS, likes_of(table))
    first = group_of(groups, 0)
    table[0] = np.isin(np.arange(ITEMS), [1, 1 + GENRES, 1 + 2 * GENRES])
    groups = regroup(groups, likes_of(table))
    assert group_of(groups, 0) == first
    table[0, 1::GENRES] = True
    companions = group_of(regroup(groups, likes_of(table)), 0)
    assert Counter(user % GENRES for user in companions).most_common(1)[0][0] == 1
