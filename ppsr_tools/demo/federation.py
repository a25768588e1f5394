"""Four bookshops pool their statistics. The smallest gains, and one cheats and is caught."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ppsr_tools.demo import bookshops
from ppsr_tools.demo.driving import get, run
from ppsr_tools.stack.status import Status, describe_addresses

READERS = {"a": 15, "b": 600, "c": 600, "d": 600}
VISITOR = ["age=70", "region=hills"]
SHOWN = 6
_CHEAT = "from ppsr_tools.demo.cheat import cook_statistics; cook_statistics()"


def show(home: Path, status: Status) -> None:
    shop, console = status["recommender"], Console(markup=False, highlight=False)
    for seed, (name, readers) in enumerate(READERS.items()):
        folder = home / "invented" / name
        bookshops.write_shop(folder, readers=readers, seed=seed)
        run(home, "member", name, "load", folder)
    run(home, "train")
    alone = _list(shop, "At a, alone")
    make_cheat(home, "d")
    report = run(home, "hub", "round")
    run(home, "train")

    console.rule("Four bookshops, all invented")
    console.print(
        f"Shop a has {READERS['a']} readers, and b, c and d have {READERS['b']} each. Shop d has "
        "doctored its statistics, to push 20 books that hardly anyone likes. The round:\n"
    )
    console.print(report)
    console.print(run(home, "hub", "status"))
    console.print(run(home, "hub", "verify"))
    console.rule("A visitor aged 70, from the hills")
    console.print("In this invented world, such people mostly like gardening and poetry.\n")
    console.print(alone, _list(shop, "At a, after the round"))
    console.rule("Look around")
    print(describe_addresses(status))
    print(f"\nThe votes and the graph are under Federation in {shop['admin_url']}", flush=True)


def make_cheat(home: Path, member: str) -> None:
    run(home, "member", member, "shell", "--no-imports", "--command", _CHEAT)


def _list(shop: dict[str, Any], title: str) -> Table:
    genres = {book["item_id"]: book["categories"] for book in bookshops.books()}
    table = Table("Book", "Genre", "Reason", title=title, title_justify="left", box=box.SIMPLE)
    for item in get(shop, "recommendations", feature=VISITOR, n=SHOWN)["items"]:
        table.add_row(item["title"], genres[item["item_id"]], item["reason"])
    return table
