"""Lets a person go from Connect to a social list by hand, with a stand-in for Mastodon."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppsr_tools.demo import shop
from ppsr_tools.demo.client import DATA, run
from ppsr_tools.stack.parties import RECOMMENDER
from ppsr_tools.stack.status import Status
from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.world import World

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
    """Sets the provider up as its operator would. Yields the address of the shop."""
    provider_url = status["provider"]["url"]
    with (
        StandIn(host="localhost") as mastodon,
        shop.serving(status["recommender"], provider_url) as shop_url,
    ):
        _add_members(mastodon.world)
        network = "--own-url", provider_url, "--name", "Demo Social"
        run(home, "provider", "set-sign-in", "mastodon", mastodon.url, *network)
        page = "--shop-name", "Demo Books", "--return-to", shop_url + shop.RETURN_PATH
        run(home, "provider", "set-consent", RECOMMENDER.name, *page)
        yield shop_url
