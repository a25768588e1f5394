"""Fills what 0.1.0 could not store. `filling` calls each step at its time."""

import time

from tests.upgrade.homes import PARTIES, call, item_ids, python

SHOPPER, BOUGHT, RETURNED = "shopper", "book-010", "book-011"
# They have no feedback and no link, so only the experiment has stored them.
GUESTS = [f"guest-{number}" for number in range(20)]
PINNED = "book-001"
SOURCES_OF_TIME = ["repeat", "related", "together", "next"]
# These happen between the backup and the carry-over file.
ERASED_LATE, WITHDRAWN_LATE, CHARGED_LATE = "erased-late", "reader-005", "acct-230"
ACCOUNT_WITHDRAWN_LATE = "acct-042"

# Requests that must get the same answer from today's code.
LISTS = {
    "buy-again": ("buy-again", {"user_id": SHOPPER}),
    "bought-together": ("bought-together", {"item_id": "book-049"}),
    "every rule": ("popular-items", {"scenario": "home"}),
} | {
    source: (
        "recommendations",
        {"scenario": source, "user_id": SHOPPER, "recent": "book-049", "include_seen": True},
    )
    for source in SOURCES_OF_TIME
}

_RULES = {
    "attribute": ["price<=20"],
    "exclude": ["book-004"],
    "seen_types": ["purchase"],
    "boosts": [{"category": ["Cooking"], "factor": 2}],
    "pins": [{"item_id": PINNED, "position": 3, "starts": "2024-01-01", "ends": "2999-01-01"}],
    "caps": [{"by": "category", "most": 2}],
    "rotation": {"shown": 4, "days": 5},
}
_VARIANTS = [{"name": "blend"}, {"name": "bestsellers", "rules": {"source": "popular"}}]

# Each script runs inside the released recommender or provider.
SCRIPT = """
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from ppsr_party.api import keys
from ppsr_party.console import roles
from ppsr_party.records import transfers

roles.assign(User.objects.create(username="mira", is_staff=True), roles.MERCHANDISER)
transfers.start_export([])
facts = ContentFile(b"head,tail\\nAnn Onymous,Poland", name="facts.csv")
transfers.start_load(transfers.upload(facts, "facts"), ["--set=relation=born in"])
keys.issue(name="leaked late", scopes=["read"])
"""
_COUNT = """
from ppsr_party.console import counts
from recommender.trends import counting
from recommender.trends.models import CountingProgress

counts.store_problems()
CountingProgress.objects.update(credit_after="2000-01-01T00:00Z")
counting.catch_up()
"""
_LATE_AT_THE_RECOMMENDER = f"""
from ppsr_party.api import keys
from ppsr_party.api.models import ApiKey
from recommender import users
from recommender.models import User

assert users.erase(User.objects.filter(external_id={ERASED_LATE!r}))
assert keys.revoke(ApiKey.objects.filter(name="leaked late"))
"""
_LATE_AT_THE_PROVIDER = f"""
from osn_provider import consent
from osn_provider.models import Charge, Link

assert consent.withdraw(Link.objects.filter(account__external_id={ACCOUNT_WITHDRAWN_LATE!r}))
Charge.objects.create(partner="recommender", account_id={CHARGED_LATE!r}, amount=4)
"""


def add_history(shop):
    """Repeats, an order of two lines, a part of it returned, and a guest who has signed in."""

    def row(kind, item, day, **fields):
        timestamp = f"2025-{day}T10:00:00.5Z"
        return {"user_id": SHOPPER, "item_id": item, "type": kind, "timestamp": timestamp} | fields

    history = [
        row("click", BOUGHT, "06-30"),
        row("cart", BOUGHT, "07-01"),
        row("purchase", BOUGHT, "07-01", order_id="1041", quantity=1, price=4.5),
        row("purchase", BOUGHT, "08-01", order_id="1042", quantity=3, price=4.25),
        row("purchase", RETURNED, "08-01", order_id="1042", quantity=1, price=12),
        row("return", BOUGHT, "08-05", order_id="1042", quantity=1),
        row("return", RETURNED, "08-05", order_id="1042", quantity=1),
        row("purchase", BOUGHT, "09-01", order_id="1043", quantity=0.5, price=4.5),
        {"user_id": "cookie", "item_id": BOUGHT, "type": "play", "value": 2},
    ]
    call(shop, "POST", "feedback", history)
    call(shop, "POST", "users/merge", {"from": "cookie", "into": SHOPPER})
    call(shop, "POST", "users", [{"user_id": ERASED_LATE}])
    variants = [{"item_id": book, "group_id": "a series"} for book in ("book-200", "book-201")]
    call(shop, "POST", "items", variants)


def add_scenarios_and_experiments(shop):
    """One experiment has ended, and one is running."""
    call(shop, "POST", "scenarios", {"name": "home", "rules": _RULES})
    call(shop, "POST", "scenarios", {"name": "cart", "rules": {}})
    for source in SOURCES_OF_TIME:
        call(shop, "POST", "scenarios", {"name": source, "rules": {"source": source}})

    def run(name, buyers):
        plan = {"name": name, "scenario": "cart", "metric": "purchase", "variants": _VARIANTS}
        call(shop, "POST", "experiments", plan | {"lift": 0.2})
        for user in buyers:
            answer = ask_in_experiment(shop, user)
            clicked, bought, returned = (
                {"user_id": user, "item_id": item, "answer_id": answer["answer_id"]}
                for item in item_ids(answer)[:3]
            )
            feedback = [
                clicked | {"type": "click"},
                bought | {"type": "purchase", "quantity": 2, "price": 7.5},
                returned | {"type": "purchase", "price": 3},
                returned | {"type": "return"},
            ]
            call(shop, "POST", "feedback", feedback)

    run("ended", ["early-buyer"])
    call(shop, "POST", "experiments/end", {"name": "ended", "adopt": "blend"})
    run("running", [f"buyer-{number}" for number in range(6)])


def ask_in_experiment(shop, user):
    return call(shop, "GET", "recommendations", user_id=user, scenario="cart", n=3)


def answers(shop):
    """What the release says of all this."""
    return {
        "variants": {user: ask_in_experiment(shop, user)["variant"] for user in GUESTS},
        "lists": lists(shop),
        "feedback": call(shop, "GET", "feedback", user_id=SHOPPER)["results"],
        "history": call(shop, "GET", "users/export", user_id=SHOPPER)["feedback"],
        "scenarios": call(shop, "GET", "scenarios")["results"],
        "experiments": call(shop, "GET", "experiments")["results"],
    }


def lists(shop):
    """Each item with its source, and without those that only fill up."""
    answers = {name: call(shop, "GET", route, **query) for name, (route, query) in LISTS.items()}
    return {
        name: [(i["item_id"], i["source"]) for i in answer["items"] if i["source"] != "fallback"]
        for name, answer in answers.items()
    }


def finish_counting(home, last_answer_at):
    """Or today's workers would finish it, and the figures would differ."""
    # The release counts an answer only once it is five seconds old.
    time.sleep(max(0, last_answer_at + 5 - time.monotonic()))
    home.run(*python(_COUNT))


def write_carry_over(home, files):
    """The parties are stopped, so the recommender has yet to hear of the withdrawal."""
    home.run_together(
        python(_LATE_AT_THE_RECOMMENDER), ["provider", *python(_LATE_AT_THE_PROVIDER)]
    )
    home.run_together(
        *(
            [*words, "backup", "--carry-over", files / f"{party}.carry"]
            for party, words in PARTIES.items()
        )
    )
