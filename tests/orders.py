"""An invented shop's order lines, with planted habits.

Each customer has a staple that is in most of their orders. Each even item from 30 on is followed by
its partner. FADED sold best in the first three months, and RISING has sold best since.
"""

import random

ITEMS, CUSTOMERS, DAYS = 130, 150, 200
FADED, RISING = 0, 1
START = 1_700_000_000


def staple(user):
    return 2 + user % 28


def partner(item):
    return item + 1


def orders():
    """Lines of (user, item, time in epoch seconds, order)."""
    rng, lines = random.Random(0), []
    for order in range(1, 901):
        day = order * DAYS // 900
        is_new = order % 6 == 0
        user = CUSTOMERS + order if is_new else rng.randrange(CUSTOMERS)
        first = rng.randrange(30, ITEMS, 2)
        items = [first, partner(first)]
        if not is_new and rng.random() < 0.9:
            items.insert(0, staple(user))
        if rng.random() < (0.9 if day < 90 else 0.4):
            items.insert(0, FADED if day < 90 else RISING)
        lines += [
            (user, item, START + day * 86_400 + order + n, order) for n, item in enumerate(items)
        ]
    return lines


def items():
    return [{"item_id": f"i{item}", "title": f"N{item}"} for item in range(ITEMS)]


def feedback():
    fields = ("user_id", "item_id", "timestamp", "order_id", "type")
    rows = ((f"u{user}", f"i{item}", *rest, "purchase") for user, item, *rest in orders())
    return [dict(zip(fields, row, strict=True)) for row in rows]
