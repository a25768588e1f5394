"""Four bookshops pool their statistics. The smallest gains, and one cheats and is caught."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from ppsr_tools.demo.client import DATA, get, new_table, run
from ppsr_tools.stack.status import Status, describe_addresses

# The shops have one catalogue, and their readers' tastes follow their age and region.
FEATURES = "age,region"
GENRE_BY_AGE = {21: "Science fiction", 40: "Crime", 70: "Gardening"}
GENRE_BY_REGION = {"coast": "Cooking", "hills": "Poetry", "city": "History"}
# A reader's chance of liking the best book of a favourite genre, and of another.
KEEN, CASUAL = 0.7, 0.1
# Enough for the uploads' noise to leave the same story in every run.
READERS = {"a": 15, "b": 1500, "c": 1500, "d": 1500}
VISITOR = ["age=70", "region=hills"]
SHOWN = 6
_CHEAT = "from ppsr_tools.demo.cheat import falsify_statistics; falsify_statistics()"


def show(home: Path, status: Status) -> None:
    shop, console = status["recommender"], Console(markup=False, highlight=False)
    for seed, (name, readers) in enumerate(READERS.items()):
        folder = home / "invented" / name
        write_shop(folder, readers=readers, seed=seed)
        run(home, "member", name, "load", folder)
    run(home, "train")
    alone = _list_table(shop, "At a, alone")
    make_cheat(home, "d")
    report = run(home, "hub", "round")
    run(home, "train")

    console.rule("Four bookshops, all invented")
    console.print(
        f"Shop a has {READERS['a']} readers, and b, c and d have {READERS['b']} each. Shop d has "
        "doctored its statistics, to push 20 books that hardly anyone likes. Judged by those, "
        "the honest uploads look strange, so d votes against them too. The round:\n"
    )
    console.print(report)
    console.print(run(home, "hub", "status"))
    console.print(run(home, "hub", "verify"))
    console.rule("A visitor aged 70, from the hills")
    console.print("In this invented world, such people mostly like gardening and poetry.\n")
    console.print(alone, _list_table(shop, "At a, after the round"))
    console.rule("Look around")
    print(describe_addresses(status))
    print(f"\nThe votes and the graph are under Federation in {shop['admin_url']}", flush=True)


def make_cheat(home: Path, member: str) -> None:
    run(home, "member", member, "shell", "--no-imports", "--command", _CHEAT)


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
    _write_csv(folder / "items.csv", [*catalogue[0], "shared_id"], items)
    _write_csv(folder / "users.csv", ["user_id", *FEATURES.split(",")], users)
    _write_csv(folder / "feedback.csv", ["user_id", "item_id"], feedback)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _list_table(shop: dict[str, Any], title: str) -> Table:
    genres = {book["item_id"]: book["categories"] for book in books()}
    table = new_table(title, "Book", "Genre", "Reason")
    for item in get(shop, "recommendations", feature=VISITOR, n=SHOWN)["items"]:
        table.add_row(item["title"], genres[item["item_id"]], item["reason"])
    return table
