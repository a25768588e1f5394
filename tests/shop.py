"""A bookshop with two shelves, whose readers each keep to one."""

import random

from django.utils import timezone

from recommender.scenarios import counting
from recommender.scenarios.models import Experiment

WORDS = {
    "space": ["rocket", "orbit", "alien", "planet", "galaxy", "comet"],
    "food": ["bread", "oven", "soup", "garlic", "butter", "noodle"],
}
SHELF = 12
READERS = 15


def book(shelf, number, **fields):
    words = random.Random(f"{shelf}{number}").sample(WORDS[shelf], 4)
    return {
        "item_id": f"{shelf}-{number}",
        "title": f"{shelf.title()} book {number}",
        "description": " ".join(words),
        "categories": [shelf, "odd" if number % 2 else "even"],
        "tags": words[:2],
        "price": number,
    } | fields


def likes(user, *items, **fields):
    return [{"user_id": user, "item_id": item} | fields for item in items]


def experiment_result(api):
    """Of the first experiment, once it has been counted as a worker would."""
    Experiment.objects.exclude(count_after=None).update(count_after=timezone.now())
    counting.count_due()
    return api.records("experiments")[0]


def fill(api):
    """Every book has a like, and the first of each shelf has the most."""
    api.post("items", [book(shelf, number) for shelf in WORDS for number in range(SHELF)])
    feedback = []
    for shelf in WORDS:
        for reader in range(READERS):
            numbers = {0, reader % SHELF, *random.Random(reader).sample(range(SHELF), 3)}
            feedback += likes(f"{shelf}-fan-{reader}", *(f"{shelf}-{n}" for n in sorted(numbers)))
    api.post("feedback", feedback)


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def shelves(item_ids):
    return {item_id.partition("-")[0] for item_id in item_ids}
