"""Fills a home with the released code. A release never changes, so this seldom should."""

import csv
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.upgrade import since_0_2_0
from tests.upgrade.homes import PARTIES, call, item_ids, logged_in, python, submit
from tests.upgrade.releases import Release
from tests.upgrade.snapshots import snapshot

# Users of the demo data. Newcomers have a link and no feedback.
READER, ERASED = "reader-002", "reader-003"
NEWCOMERS, WITHDRAWN = ["reader-011", "reader-019"], "reader-001"
# A later user, who is given the same social id as READER.
TWIN = "twin"
ITEM, HIDDEN_ITEM = "book-001", "book-002"
OPERATOR = ("olga", "a second operator's password")

# Stored rows leave the most at both parties. Few exchanges keep a training short.
SETTINGS = "PPSR_EXCHANGE_METHOD=stored_rows\nPPSR_TRAINING_EXCHANGES=5\n"

# What has no command or route of its own. This runs inside the released recommender.
SCRIPT = f"""
from datetime import timedelta
from django.contrib.auth.models import Group, Permission, User
from django.utils import timezone
from recommender.models import Evaluation, Schedule

group = Group.objects.create(name="Support")
group.permissions.add(Permission.objects.get(codename="view_item"))
operator = User.objects.create_user(
    {OPERATOR[0]!r}, "olga@example.com", {OPERATOR[1]!r},
    first_name="Olga", last_name="Ødegård", is_staff=True,
)
operator.groups.add(group)
operator.user_permissions.add(Permission.objects.get(codename="view_apikey"))
Evaluation.keep("the bookshop", "<p>A quality report</p>")
# Or a test that runs at three in the morning would meet the nightly training.
later = timezone.now() + timedelta(days=2)
Schedule.objects.update_or_create(pk=1, defaults=dict(next_run=later, every_hours=48))
"""


@dataclass
class Released:
    """What the released code made and answered."""

    release: Release
    source: Path
    # Holds PARTY.backup, PARTY.carry, the exports recommender/ and provider/, ledger.jsonl and
    # keys.json.
    files: Path
    status: dict
    app_key: str
    revoked_key: str
    recommended: dict
    similar: list
    social_lists: dict
    federated_lists: dict
    # From `since_0_2_0.answers`.
    answers: dict
    # The snapshots at the backup, and at the end.
    backed_up: dict
    tables: dict


def fill(home, release, source, files):
    """Leaves the databases up, and the parties stopped."""
    (home.path / "recommender").mkdir(mode=0o700, parents=True)
    (home.path / "recommender/settings.env").write_text(SETTINGS)
    home.run("up", "--detach", "--members", "2", "--features", "age")
    status, demo = home.status(), source / "fixtures/demo"
    shop, is_since_0_2_0 = status["recommender"], release.is_at_least("0.2.0")

    app_key, revoked_key, *_ = home.run_together(
        ["create-key", "app", "--scopes", "recommend", "--requests-per-minute", "5000"],
        ["create-key", "leaked", "--scopes", "read", "write"],
        python(SCRIPT + since_0_2_0.SCRIPT if is_since_0_2_0 else SCRIPT),
        ["load", demo / "recommender"],
        ["member", "b", "load", demo / "recommender"],
        ["provider", "load", demo / "provider"],
    )
    _vary_records(status, demo)
    if is_since_0_2_0:
        since_0_2_0.add_history(shop)
    [(key_id,)] = home.query("recommender", "SELECT id FROM ppsr_api_apikey WHERE name = 'leaked'")
    with logged_in(shop, shop["admin_user"], shop["admin_password"]) as browser:
        submit(browser, f"ppsr_api/apikey/{key_id}/revoke/")
    with httpx.Client(base_url=shop["admin_url"], timeout=60, trust_env=False) as stranger:
        submit(stranger, "login/", expect=200, username="nobody", password="a wrong guess")

    home.run("hub", "round")
    home.run("train")
    _click(shop)
    _share_a_social_id(shop)
    _erase_and_withdraw(home, status, demo)
    # Before these exchanges, the parties also tell each other who has left.
    social_lists = home.lists(NEWCOMERS, "social")
    answers = {}
    if is_since_0_2_0:
        since_0_2_0.add_scenarios_and_experiments(shop)
        answers = since_0_2_0.answers(shop)
    recommended = call(shop, "GET", "recommendations", user_id=READER)
    similar = item_ids(call(shop, "GET", "similar-items", item_id=ITEM))
    last_answer_at = time.monotonic()
    federated_lists = home.lists([READER], "mukgcn")

    _wait_for_jobs(home)
    home.switch_parties("stop")
    if is_since_0_2_0:
        since_0_2_0.finish_counting(home, last_answer_at)
    home.run_together(
        *([*words, "backup", files / f"{party}.backup"] for party, words in PARTIES.items()),
        ["export-ledger", files / "ledger.jsonl", "--keys", files / "keys.json"],
    )
    backed_up = snapshot(home)
    if is_since_0_2_0:
        since_0_2_0.write_carry_over(home, files)
    home.run_together(["export", files / "recommender"], ["provider", "export", files / "provider"])
    return Released(
        release=release,
        source=source,
        files=files,
        status=status,
        app_key=app_key.strip(),
        revoked_key=revoked_key.strip(),
        recommended=recommended,
        similar=similar,
        social_lists=social_lists,
        federated_lists=federated_lists,
        answers=answers,
        backed_up=backed_up,
        tables=snapshot(home),
    )


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _vary_records(status, demo):
    """Fills the columns that the demo data leaves empty, since a lost blank would not show."""
    shop = status["recommender"]
    books = [row["item_id"] for row in read_csv(demo / "recommender/items.csv")]
    shared = [{"item_id": book, "shared_id": f"isbn:{book}"} for book in books]
    for member in (shop, status["member-b"]):
        call(member, "POST", "items", shared)
    unusual = {
        "item_id": "007",
        "title": 'Żółć, "quotes", a \\ and 本',
        "description": "Two lines,\nand a\ttab.",
        "categories": ["Poetry", "AC|DC"],
        "text_review": "Short and strange.",
        "sizes": ["S", "M"],
        "signed": True,
    }
    call(shop, "POST", "items", [unusual, {"item_id": HIDDEN_ITEM, "hidden": True}])
    call(shop, "POST", "facts", [{"head": ITEM, "relation": "author", "tail": "Ann Onymous"}])
    values = {"rating": 4.5, "like": 1, "purchase": 2, "play": 37, "view": 3, "dislike": 1}
    feedback = [
        {
            "user_id": "Zoë",
            "item_id": "007",
            "type": kind,
            "value": value,
            "timestamp": f"2024-02-2{day}T23:59:58.123456+05:30",
            "comment": f"A {kind}, with a comment.",
        }
        for day, (kind, value) in enumerate(values.items())
    ]
    call(shop, "POST", "feedback", feedback)


def _click(shop):
    first = call(shop, "GET", "recommendations", user_id=READER, n=3)
    call(shop, "GET", "recommendations", user_id=READER, n=3, cursor=first["next_cursor"])
    click = {"user_id": READER, "item_id": item_ids(first)[0], "answer_id": first["answer_id"]}
    call(shop, "POST", "feedback", [click | {"type": "view"}])


def _share_a_social_id(shop):
    [reader] = call(shop, "GET", "users", user_id=READER)["results"]
    call(shop, "POST", "users", [{"user_id": TWIN, "social_id": reader["social_id"]}])


def _erase_and_withdraw(home, status, demo):
    call(status["recommender"], "DELETE", "users", user_id=ERASED, expect=204)
    # The provider keeps a record of a withdrawal only for the target of an exchange.
    home.lists([WITHDRAWN], "social")
    users = {row["user_id"]: row["social_id"] for row in read_csv(demo / "recommender/users.csv")}
    links = {row["social_id"]: row["account_id"] for row in read_csv(demo / "provider/links.csv")}
    call(status["provider"], "DELETE", "links", account_id=links[users[WITHDRAWN]], expect=204)


def _wait_for_jobs(home):
    """A job that was left over would change rows under the present code, and rightly so."""
    deadline = time.monotonic() + 120
    unfinished = "SELECT kind FROM workers_job WHERE finished_at IS NULL"
    while jobs := [job for party in PARTIES for job in home.query(party, unfinished)]:
        assert time.monotonic() < deadline, f"The released code did not finish {jobs}."
        time.sleep(0.2)
