"""Invented users who each keep to one genre, and the steps from their likes to a decoder."""

from random import Random

import numpy as np

from ppsr.exchange.groups import NO_GROUPS, regroup
from ppsr.exchange.likes import Likes
from ppsr.exchange.shares import GroupShares
from ppsr.exchange.sketches import sketch_in_the_clear
from ppsr.exchange.terms import Method
from ppsr.exchange.weights import weigh
from ppsr.feedback import Opinions

ITEMS, GENRES = 120, 6
VARIANCE = 3840.0**2


def invent_likes(users, seed=0):
    """Users × items. Users and items belong to the genre that is their key's remainder."""
    is_own = np.arange(users)[:, None] % GENRES == np.arange(ITEMS) % GENRES
    return np.random.default_rng(seed).random(is_own.shape) < np.where(is_own, 0.5, 0.03)


def likes_of(table):
    users, items = np.nonzero(table)
    return Likes.from_opinions(Opinions(users, items, np.ones(len(users)), np.ones(len(users))))


def shares_of(table, groups=None):
    likes = likes_of(table)
    return GroupShares.count(groups or regroup(NO_GROUPS, likes), likes)


def sketches_of(genres, rows):
    """For people whose friends are of those genres."""
    source, everyone = Random(0), np.ones(len(rows), bool)
    of_genre = np.arange(len(rows)) % GENRES
    circles = (
        weigh((genre == of_genre) * 1.0, everyone, source, method=Method.STORED_ROWS)
        for genre in genres
    )
    return np.array([sketch_in_the_clear(weights, rows, 1, source) for weights in circles])
