"""Opens the demo's shop, with a stand-in for Mastodon at which its customers can sign in."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppsr_tools.demo.client import DATA, call, run
from ppsr_tools.demo.shop.server import Server
from ppsr_tools.stack.parties import RECOMMENDER
from ppsr_tools.stack.status import Status
from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.world import World

PUBLIC_ATTRIBUTES = "price,published"
# Each follows and posts as one of `newcomers.txt` does, in that file's order.
MEMBERS = ("poet", "gardener", "historian", "cook", "stargazer", "sleuth")


def _rows(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader((DATA / path).read_text("utf-8").splitlines()))


def _add_members(world: World) -> None:
    social_ids = {row["user_id"]: row["social_id"] for row in _rows("recommender/users.csv")}
    accounts = {row["social_id"]: row["account_id"] for row in _rows("provider/links.csv")}
    follows, posts = _rows("provider/follows.csv"), _rows("provider/posts.csv")
    for row in _rows("provider/accounts.csv"):
        world.add_account(row["account_id"], id=row["account_id"], can_sign_in=False)
    for name, reader in zip(MEMBERS, (DATA / "newcomers.txt").read_text().split(), strict=True):
        member, model = world.add_account(name), accounts[social_ids[reader]]
        followed = [row["followee_id"] for row in follows if row["follower_id"] == model]
        world.follow(member, *(world.accounts[account_id] for account_id in followed))
        for row in posts:
            if row["account_id"] == model:
                world.post(member, f"<p>{row['text']}</p>")


@contextmanager
def offered(home: Path, status: Status) -> Iterator[str]:
    """Sets both parties up as their operators would. Yields the address of the shop."""
    recommender, provider_url = status["recommender"], status["provider"]["url"]
    with StandIn(host="localhost") as mastodon, Server() as shop:
        _add_members(mastodon.world)
        network = "--own-url", provider_url, "--name", "Demo Social"
        run(home, "provider", "set-sign-in", "mastodon", mastodon.url, *network)
        page = "--shop-name", "Demo Books", "--return-to", f"{shop.url}/"
        run(home, "provider", "set-consent", RECOMMENDER.name, *page)
        call(recommender, "POST", "scenarios", {"name": "home", "rules": {}})
        in_pages = "--scopes", "browser", "--origins", shop.url
        known_to_shop = {
            "ppsr_url": recommender["url"],
            "browser_key": run(home, "create-key", "shop pages", *in_pages).strip(),
            "server_key": recommender["api_key"],
            "provider_url": provider_url,
            "books": {row["item_id"]: row for row in _rows("recommender/items.csv")},
        }
        with shop.serving(SHOP=known_to_shop):
            yield shop.url
