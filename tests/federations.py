"""Invented members of a federation, whose users' tastes follow their features."""

import numpy as np

from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item, MemberData
from ppsr.federation.extraction import assemble, draw_cohort
from ppsr.federation.terms import Terms
from ppsr.feedback import Opinions

TERMS = Terms.parse("sex,age,region")
SHARED_KEY = b"the key that all members share!!"
AGES = (20, 30, 50)
REGIONS = ("north", "south", "west")
GENRES = 6


def keys_of(name):
    return Keys(SHARED_KEY, f"secret of {name}".encode().ljust(32))


def invented_member(
    seed, users=300, items=range(120), columns=TERMS.columns, ages=(0, 1, 2), shared=True
):
    """Item n has genre n % 6, and the lower its n % 120 the better it is liked.

    Users of the k-th age mostly live in the k-th region, and like genre k. Each also likes one of
    the genres 3 to 5, whatever their features.
    """
    random = np.random.default_rng(seed)
    numbers = np.array(items)
    age = random.choice(ages, users)
    region = np.where(random.random(users) < 0.85, age, random.integers(3, size=users))
    hobby = random.integers(3, GENRES, size=users)
    genre = numbers % GENRES
    keen = (genre == age[:, None]) | (genre == hobby[:, None])
    chance = 0.9 * np.exp(-(numbers % 120) / 30) * np.where(keen, 1, 0.25)
    rows, liked = np.nonzero(random.random(chance.shape) < chance)
    sex = random.choice(["female", "male"], users).tolist()
    people = [
        {"sex": sex[user], "age": AGES[age[user]], "region": REGIONS[region[user]]}
        for user in range(users)
    ]
    return MemberData(
        user_ids=[f"user-{seed}-{user}" for user in range(users)],
        features=[{column: person[column] for column in columns} for person in people],
        items=[Item(f"i{n}", f"isbn:{n}" if shared else "", f"Title {n}") for n in items],
        opinions=Opinions(rows, liked, np.ones(len(rows)), np.ones(len(rows))),
        facts=[(f"i{n}", "has genre", f"genre {n % GENRES}") for n in items],
        catalogue_relations=["has genre"],
    )


def coded_data(seed, **options):
    return CodedData.of(invented_member(seed, **options), TERMS, keys_of(seed))


def liking(table, features=None, items=None, facts=(), relations=(), name="a"):
    """A member whose users, the rows, like just these items."""
    users, liked = np.nonzero(table)
    data = MemberData(
        [f"u{user}" for user in range(len(table))],
        features or [{}] * len(table),
        items or [Item(f"i{item}") for item in range(table.shape[1])],
        Opinions(users, liked, np.ones(len(users)), np.ones(len(users))),
        facts,
        relations,
    )
    return CodedData.of(data, TERMS, keys_of(name))


def no_noise(count, deviation):
    return np.zeros(count)


def seeded_noise(seed):
    """Much faster than the exact sampler, and at these deviations practically the same."""
    random = np.random.default_rng(seed)
    return lambda count, deviation: random.normal(0, deviation, count).round()


def seeded_upload(own, seed=0, cheat=lambda cohort: cohort):
    return assemble([cheat(draw_cohort(own, noise=seeded_noise([seed, own.likes.nnz])))], own)
