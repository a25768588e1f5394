"""The main job: a reader with no history gets a personal list."""

from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from ppsr_tools.demo.client import DATA, get, new_table, run
from ppsr_tools.stack import StackError
from ppsr_tools.stack.program import comes_true
from ppsr_tools.stack.status import Status, describe_addresses

SHOWN = 8
_MEANINGS = {
    "Targets": "a pseudonym that only these two parties share",
    "Sketches": "32 noisy sums of the circle's tastes, with no names",
    "Open": "a pseudonym that only these two parties share",
    "Weights": "how alike each panel member is, unreadable without the key",
    "Slots": "a noisy score for each book, shuffled, with no names",
    "Ranking": "the best positions in that shuffle, with no scores",
}


def show(home: Path, status: Status) -> None:
    shop, network = status["recommender"], status["provider"]
    console = Console(markup=False, highlight=False)
    run(home, "load", DATA / "recommender")
    run(home, "provider", "load", DATA / "provider")
    run(home, "train")

    reader, next_reader = (DATA / "newcomers.txt").read_text().split()[:2]
    ask = partial(get, shop, "recommendations", user_id=reader, n=SHOWN)
    before = ask()
    if not comes_true(lambda: ask()["social"] == "ready", interval=0.3):
        raise StackError(f"The exchange did not finish. The logs are in {home / 'logs'}.")
    after = ask()

    user = get(shop, "users/export", user_id=reader)
    account = _account_of(network, user["users"][0]["social_id"])
    console.rule("A bookshop and a social network, both invented")
    console.print(
        f"{reader} has just joined the bookshop, which has {len(user['feedback'])} ratings from "
        f"them. They have linked their account at the social network, where they follow "
        f"{len(account['follows'])} people and have reacted to {len(account['reactions'])} posts."
    )
    console.print(_list_table(shop, f"Before the exchange (social: {before['social']})", before))
    console.print(_list_table(shop, f"After the exchange (social: {after['social']})", after))
    console.print(
        _audit_table("The social network saw no book and no rating", account["audit_log"])
    )
    console.print(_audit_table("The bookshop saw no follow, post or similarity", user["audit_log"]))
    console.rule("Look around")
    print(describe_addresses(status))
    print("\nAnother newcomer. Ask twice: the first answer starts their exchange.")
    print(
        f"  curl -H 'Authorization: Bearer {shop['api_key']}' "
        f"'{shop['url']}/api/v1/recommendations?user_id={next_reader}&n=3'",
        flush=True,
    )


def _account_of(network: dict[str, Any], social_id: str) -> Any:
    links = get(network, "links", n=1000)["results"]
    (account_id,) = (link["account_id"] for link in links if link["social_id"] == social_id)
    return get(network, "accounts/export", account_id=account_id)


def _list_table(shop: dict[str, Any], title: str, answer: dict[str, Any]) -> Table:
    table = new_table(title, "Book", "Genre", "Source")
    for entry in answer["items"]:
        (item,) = get(shop, "items", item_id=entry["item_id"])["results"]
        table.add_row(entry["title"], ", ".join(item["categories"]), entry["source"])
    return table


def _audit_table(title: str, log: list[dict[str, Any]]) -> Table:
    table = new_table(title, "Its audit log", "Bytes", "Which held")
    for entry in log:
        if entry["event"].startswith("received"):
            meaning = _MEANINGS.get(entry["event"].split()[1], "")
            table.add_row(entry["event"], f"{entry['details']['bytes']:,}", meaning)
    return table
