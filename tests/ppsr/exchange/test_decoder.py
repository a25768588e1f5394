"""The way from groups to rows, and from a sketch to a list."""

import numpy as np
import pytest

from ppsr.exchange.decoder import Decoder, Fit
from ppsr.exchange.groups import NO_GROUPS, regroup
from ppsr.exchange.tastes import rotation, whole_rows
from tests.ppsr.exchange.people import (
    GENRES,
    ITEMS,
    VARIANCE,
    invent_likes,
    likes_of,
    shares_of,
    sketches_of,
)

PANEL = np.arange(600)
LIKES = invent_likes(len(PANEL))
GROUPS = regroup(NO_GROUPS, likes_of(LIKES))
SHARES = shares_of(LIKES, GROUPS)
ROWS = whole_rows(SHARES.tastes_of(PANEL))
UNLEARNT = Fit.from_rows(SHARES, PANEL, ROWS)
EACH_GENRE = [{genre} for genre in range(GENRES)]


def genres_listed(decoder, genres):
    return [set(items[:10] % GENRES) for items in decoder.lists(sketches_of(genres, ROWS))]


@pytest.mark.parametrize(
    "likes", [LIKES, LIKES[:41], LIKES[:, :2], np.ones((90, 90), bool), np.eye(50, dtype=bool)]
)
def test_no_row_is_too_long_whatever_the_likes(likes):
    shares, panel = shares_of(likes), np.arange(len(likes))
    rows = whole_rows(shares.tastes_of(panel))
    assert rows.shape == (len(likes), 32)
    assert ((rows**2).sum(axis=1) <= 256**2).all()
    fit = Fit.from_rows(shares, panel, rows).learn(panel, 1000 * rows, VARIANCE)
    assert np.isfinite(fit.decoder.scores(np.ones((1, 32)))).all()
    lists = fit.lists(panel, rows, likes_of(likes))
    assert lists.shape == (len(likes), min(len(shares.items), 100))


def test_a_group_has_one_row_of_the_whole_length_and_someone_without_likes_has_zeros():
    assert len(np.unique(ROWS, axis=0)) == len(SHARES.sizes)
    assert np.linalg.norm(ROWS, axis=1).min() > 250
    assert not SHARES.tastes_of([len(PANEL)]).any()


def test_rows_alone_decode_a_circles_taste():
    saved = Decoder.from_bytes(UNLEARNT.decoder.to_bytes())
    assert genres_listed(saved, range(GENRES)) == EACH_GENRE


def test_a_panel_that_likes_nothing_gives_what_all_users_like():
    decoder = Fit.from_rows(SHARES, np.array([700, 701]), np.zeros((2, 32), int)).decoder
    assert decoder.scores(np.ones((1, 32)))[0] == pytest.approx(LIKES.mean(axis=0), abs=1e-6)


def test_examples_teach_what_the_rows_cannot():
    # Here everyone's friends are of the next genre.
    learnt = UNLEARNT.learn(PANEL, sketches_of((PANEL + 1) % GENRES, ROWS), VARIANCE)
    assert genres_listed(learnt.decoder, [1, 2]) == [{0}, {1}]


def test_an_examples_own_likes_do_not_flatter_its_list():
    rng, examples = np.random.default_rng(0), PANEL[:150]
    coins = rng.random((len(PANEL), ITEMS)) < 0.5
    shares, sketches = shares_of(coins), rng.normal(0, 10**5, (len(examples), 32))
    fit = Fit.from_rows(shares, PANEL, 0 * ROWS).learn(examples, sketches, VARIANCE)

    def hits(lists):
        return np.take_along_axis(coins[examples], lists[:, :10], 1).mean()

    # The sketches say nothing, so only what all users like can be found.
    fair = hits(np.tile(np.argsort(-coins.sum(axis=0)), (len(examples), 1)))
    assert hits(fit.lists(examples, sketches, likes_of(coins))) < fair + 0.01
    assert hits(fit.decoder.lists(sketches)) > fair + 0.015


def test_old_sketches_are_read_by_a_new_epoch_once_it_is_rotated():
    changed = LIKES.copy()
    changed[::10] = invent_likes(len(PANEL), seed=1)[::10]
    shares = shares_of(changed, GROUPS)
    tastes = shares.tastes_of(PANEL)[:, ::-1]
    rows = whole_rows(tastes @ rotation(tastes, ROWS))
    assert ((rows**2).sum(axis=1) <= 256**2).all()
    assert genres_listed(Fit.from_rows(shares, PANEL, rows).decoder, range(GENRES)) == EACH_GENRE


def test_there_is_no_rotation_onto_unrelated_or_too_few_rows():
    tastes = SHARES.tastes_of(PANEL)
    assert rotation(tastes, np.random.default_rng(0).permutation(ROWS)) is None
    assert rotation(tastes[:31], ROWS[:31]) is None
