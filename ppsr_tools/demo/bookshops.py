"""Invented bookshops with one catalogue, whose readers' tastes follow their age and region."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ppsr_tools.demo.driving import DATA

FEATURES = "age,region"
GENRE_BY_AGE = {21: "Science fiction", 40: "Crime", 70: "Gardening"}
GENRE_BY_REGION = {"coast": "Cooking", "hills": "Poetry", "city": "History"}
# A reader's chance of liking the best book of a favourite genre, and of another.
KEEN, CASUAL = 0.7, 0.1


def books() -> list[dict[str, str]]:
    with (DATA / "recommender" / "items.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_shop(folder: Path, *, readers: int, seed: int) -> None:
    random, catalogue = np.random.default_rng(seed), books()
    genres = np.array([book["categories"] for book in catalogue])
    appeal = np.exp(-np.arange(len(catalogue)) / 60)
    users, feedback = [], []
    for number in range(readers):
        age, region = random.choice([*GENRE_BY_AGE]), random.choice([*GENRE_BY_REGION])
        is_keen = np.isin(genres, [GENRE_BY_AGE[age], GENRE_BY_REGION[region]])
        liked = random.random(len(catalogue)) < appeal * np.where(is_keen, KEEN, CASUAL)
        users.append((f"reader-{number}", age, region))
        feedback += [(f"reader-{number}", catalogue[n]["item_id"]) for n in np.flatnonzero(liked)]
    items = [[*book.values(), f"invented:{book['item_id']}"] for book in catalogue]
    folder.mkdir(parents=True)
    _write(folder / "items.csv", [*catalogue[0], "shared_id"], items)
    _write(folder / "users.csv", ["user_id", *FEATURES.split(",")], users)
    _write(folder / "feedback.csv", ["user_id", "item_id"], feedback)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
