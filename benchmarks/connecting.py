"""The wait from pressing Agree to a list that is social, on the stack and over HTTP.

    python benchmarks/connecting.py [--scales 0.04 1.18] [--members 20] [--homes DIR]

Scale 1.18 is a panel of 10,000, in a network whose accounts follow 200 others on average. The
members who connect are new to it. They are on the Mastodon stand-in, which answers after a delay
and starts its rate limits anew for each of them. The homes in DIR are kept, and used again. The
exit status is 1 if a figure misses its target.
"""

import argparse
import os
import random
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import synthetic
from deployment import Deployment, deployed
from exchange_at_scale import load, upload_without_proofs

from ppsr_tools.stack.status import read_status
from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.limits import Limits
from ppsr_tools.stand_in.world import Account, World

FOLLOWS, POSTS, FAVOURITES = 200, 40, 40
# At this density, synthetic.py's accounts have 200 follows, 30 posts and 100 reactions each.
DENSITY = 12
LONGEST_WAIT, GIVE_UP_AFTER = 3, 300
# Nothing is served there. The benchmark plays the shop's part itself.
RETURN_TO = "https://shop.example/connected"


def add_member(world: World, follows: int, accounts: int) -> Account:
    """Half of those whom they follow are accounts that the provider has, if it has so many."""
    member = world.add_account("member", id=str(random.getrandbits(60)))
    known = map(str, random.sample(range(accounts), min(follows // 2, accounts)))
    ids = [*known, *(str(random.getrandbits(60)) for _ in range(follows))][:follows]
    followees = [world.accounts.get(each) or world.add_account(each, id=each) for each in ids]
    world.follow(member, *followees)

    def text() -> str:
        return f"<p>{' '.join(random.choices(synthetic.WORDS, k=25))}</p>"

    for _ in range(POSTS):
        world.post(member, text())
    for _ in range(FAVOURITES):
        world.favourite(member, world.post(random.choice(followees), text()))
    return member


def seconds_to_a_list(stack: Deployment, member: Account) -> float:
    """Goes through the pages as a browser would. The time starts at Agree."""
    user = {"user_id": f"connecting-{uuid.uuid4()}"}
    started = stack.api.post("connections/start", json=user | {"return_to": RETURN_TO})
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        sign_in = browser.get(started.raise_for_status().json()["url"]).raise_for_status()
        consent = browser.post(sign_in.url, data={"account": member.id, "answer": "authorize"})
        hidden = re.findall('name="(.*?)" value="(.*?)"', consent.raise_for_status().text)
        agreed_at = time.perf_counter()
        form = dict(hidden) | {"answer": "agree"}
        back = browser.post(consent.url, data=form, follow_redirects=False)
    callback = dict(httpx.URL(back.headers["Location"]).params)
    stack.api.post("connections/finish", json=user | callback).raise_for_status()
    while (social := stack.api.get("recommendations", params=user).json()["social"]) != "ready":
        if social != "pending" or time.perf_counter() - agreed_at > GIVE_UP_AFTER:
            raise RuntimeError(f"The social list is {social}.")
        time.sleep(0.05)
    seconds = time.perf_counter() - agreed_at
    followed = """
        SELECT count(*) FROM osn_provider_follow JOIN osn_provider_account AS account
        ON account.id = follower_id WHERE external_id = %s
    """
    if stack.value(followed, member.id, party="provider") != len(member.following):
        raise RuntimeError("The list came before the member had been read.")
    return seconds


def prepare(home: Path, scale: float) -> None:
    """The stack is stopped afterwards, unless it was running, so that its workers start anew."""
    with deployed(home) as stack:
        if not stack.value("SELECT count(*) FROM recommender_member"):
            load(stack, scale, density=min(DENSITY, 20 * scale))
            upload_without_proofs(stack)
        for party in stack.databases:
            stack.rows("VACUUM ANALYZE", party=party)


@contextmanager
def ids_like_mastodons(stack: Deployment) -> Iterator[None]:
    """Meanwhile the provider's account-12 is called 12."""
    rename = """
        UPDATE osn_provider_account SET external_id = regexp_replace(external_id, %s, %s)
        WHERE is_fed
    """
    stack.rows(rename, "^account-", "", party="provider")
    try:
        yield
    finally:
        stack.rows(rename, "^(?=[0-9]+$)", "account-", party="provider")


def measure(home: Path, scale: float, options: argparse.Namespace) -> float:
    """The longest wait of the timed members."""
    with deployed(home) as stack, ids_like_mastodons(stack), StandIn() as mastodon:
        mastodon.intercept = lambda request: time.sleep(options.delay)
        own_url = read_status(home)["provider"]["url"]
        sign_in = ["mastodon", mastodon.url, "--own-url", own_url, "--end-connections"]
        stack.run("provider", "set-sign-in", *sign_in)
        stack.run("provider", "set-consent", "recommender", "--return-to", RETURN_TO)
        members, follows, posts = (
            stack.value(f"SELECT count(*) FROM osn_provider_{table}", party="provider")
            for table in ("member", "follow", "post")
        )
        print(f"A panel of {members:,}, with {follows:,} follows and {posts:,} posts")

        def connect(follows: int) -> float:
            mastodon.limits = Limits()
            accounts = round(scale * synthetic.ACCOUNTS)
            return seconds_to_a_list(stack, add_member(mastodon.world, follows, accounts))

        print(f"  The first member after a start: {connect(FOLLOWS):.2f} s", flush=True)
        mastodon.requests.clear()
        waits = [connect(FOLLOWS) for _ in range(options.members)]
        print(
            f"  {options.members} members with {FOLLOWS} follows: median {median(waits):.2f} s, "
            f"worst {max(waits):.2f} s (at most {LONGEST_WAIT})"
        )
        calls = sum(request.path.startswith("/api/") for request in mastodon.requests)
        print(f"  Calls to Mastodon's API for each: {calls / options.members:.1f}")
        print(f"  One with {options.most_follows:,} follows: {connect(options.most_follows):.2f} s")
        print(f"  The machine's load: {os.getloadavg()[0]:.1f}", flush=True)
    return max(waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--scales", type=float, nargs="+", default=[0.04, 1.18], help="of synthetic.py's data")
    add("--members", type=int, default=20, help="who are timed at each scale (default: 20)")
    add("--most-follows", type=int, default=5000, help="of one more member (default: 5000)")
    add("--delay", type=float, default=0.05, help="of each answer, in seconds (default: 0.05)")
    add("--homes", type=Path, metavar="DIR", help="with a folder named after each scale")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        worst = 0.0
        for scale in options.scales:
            home = (options.homes or Path(scratch)) / f"{scale:g}"
            prepare(home, scale)
            worst = max(worst, measure(home, scale, options))
    if worst > LONGEST_WAIT:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
