"""How often experiments name a false winner, and how often their intervals miss a true effect.

    python benchmarks/experiments.py [--runs 500] [--days 14] [--arrivals 400]

Each run invents a shop's users and orders, and looks at the result every day, with the product's
own counting and statistics and no database. The exit status is 1 if a figure misses its target.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppsr.arrays import Floats, Integers, Records
from ppsr.credit import DAY, DEED
from ppsr.experiments import outcomes
from ppsr.experiments.comparison import Comparison, compare
from ppsr.experiments.outcomes import METRIC, PARTICIPANT, REVENUE
from ppsr.experiments.totals import add_up
from ppsr.feedback import PURCHASE, FeedbackConfig

MOST_FALSE_WINNERS, LEAST_COVERED = 0.06, 0.93
PLANNED_LIFT, TRUE_LIFT = 0.2, 0.25
ORDERS_A_DAY = 0.1


@dataclass(frozen=True)
class Shop:
    shares: tuple[float, ...] = (0.5, 0.5)
    # Of the log of an order's size.
    spread: float = 0.8
    # The share of the users who come as a guest, and sign in as a user who has a variant too.
    guests: float = 0
    # The share of the last variant's orders that go through its list. The others show none.
    moved: float = 0


SHOPS = {
    "50/50": Shop(),
    "90/10": Shop(shares=(0.9, 0.1)),
    "three variants": Shop(shares=(1 / 3,) * 3),
    "guests who sign in, 80/20": Shop(shares=(0.8, 0.2), guests=0.4),
    "heavy-tailed revenue": Shop(spread=2),
    "heavy-tailed revenue, 90/10": Shop(shares=(0.9, 0.1), spread=2),
    "lists that only move purchases": Shop(moved=0.8),
}


@dataclass(frozen=True)
class Look:
    """By the measure: what the experiment says, and the last variant's true gain."""

    found: dict[str, Comparison]
    truth: dict[str, float]


@dataclass(frozen=True)
class Invented:
    users: Records
    # Each one's orders a day, without any lift.
    habits: Floats
    # Until they sign in, a guest has a variant of their own. The others sign in as they arrive.
    first_variants: Integers
    sign_ins: Floats
    orders: Records


def invent(shop: Shop, lift: float, days: int, arrivals: int, seed: int) -> Invented:
    """The last variant has the lift."""
    rng, count, last = np.random.default_rng(seed), days * arrivals, len(shop.shares) - 1
    users = np.zeros(count, PARTICIPANT)
    users["user"] = users["assignment"] = np.arange(count) + 1
    users["time"] = np.sort(rng.uniform(0, days * DAY, count))
    users["variant"], first_variants = rng.choice(len(shop.shares), (2, count), p=shop.shares)
    is_guest = rng.random(count) < shop.guests
    sign_ins = users["time"] + is_guest * rng.exponential(2 * DAY, count)
    users["is_newcomer"] = is_guest | (rng.random(count) < 0.4)
    habits = ORDERS_A_DAY * rng.gamma(0.5, 2, count)
    for place, (measure, past_days) in enumerate(outcomes.BEFORE):
        orders = rng.poisson(habits * past_days) * ~users["is_newcomer"]
        sizes = rng.lognormal(3, shop.spread, count) if measure == REVENUE else 1
        users["before"][:, place] = orders * sizes

    # Orders are drawn for everyone as if they had the lift, and then thinned where they did not.
    days_left = days - users["time"] / DAY
    buyers = np.repeat(np.arange(count), rng.poisson(habits * days_left * (1 + lift)))
    orders = np.zeros(len(buyers), DEED)
    orders["user"], orders["type"] = users["user"][buyers], PURCHASE
    orders["pk"] = orders["item"] = orders["product"] = np.arange(len(orders)) + 1
    orders["value"] = orders["quantity"] = 1
    orders["time"] = rng.uniform(users["time"][buyers], days * DAY)
    orders["price"] = rng.lognormal(3, shop.spread, len(orders))
    as_guest = orders["time"] < sign_ins[buyers]
    in_last = np.where(as_guest, first_variants[buyers], users["variant"][buyers]) == last
    is_moved = in_last & (rng.random(len(orders)) < shop.moved)
    orders["answer"] = orders["shown"] = orders["item"] * is_moved
    orders["assignment"] = orders["user"] * is_moved
    is_placed = in_last | (rng.random(len(orders)) < 1 / (1 + lift))
    return Invented(users, habits, first_variants, sign_ins, orders[is_placed])


def true_gains(shop: Shop, lift: float, made: Invented, now: float) -> dict[str, float]:
    """From the variant that a user is counted in. Days as a guest in another one dilute it."""
    have_come = made.users["time"] < now
    arrived, habits = made.users["time"][have_come], made.habits[have_come]
    counted_from = np.where(made.sign_ins[have_come] < now, made.sign_ins[have_come], arrived)
    own, other = habits * (now - counted_from) / DAY, habits * (counted_from - arrived) / DAY
    none_as_guest = np.exp(-other) * (1 - shop.shares[-1] * (1 - np.exp(-lift * other)))
    return {
        METRIC: np.mean(none_as_guest * (np.exp(-own) - np.exp(-own * (1 + lift)))),
        REVENUE: lift * own.mean() * np.exp(3 + shop.spread**2 / 2),
    }


def daily_looks(shop: Shop, lift: float, days: int, arrivals: int, seed: int) -> Iterator[Look]:
    """The metric is the share of the users who buy."""
    made = invent(shop, lift, days, arrivals, seed)
    for now in np.arange(1, days + 1) * DAY:
        users = made.users.copy()
        users["variant"] = np.where(now < made.sign_ins, made.first_variants, users["variant"])
        users, orders = users[users["time"] < now], made.orders[made.orders["time"] < now]
        done = outcomes.after(orders, users, "purchase", FeedbackConfig())
        found = {
            name: compare(sums, shop.shares, PLANNED_LIFT, is_rate=name == METRIC)
            for name, sums in add_up(users, *done, len(shop.shares)).compared.items()
        }
        yield Look(found, true_gains(shop, lift, made, now))


def is_covered(look: Look, measure: str, last: int) -> bool:
    gain = look.found[measure].differences.get((last, 0))
    return gain is None or gain.low <= look.truth[measure] <= gain.high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=500, help="(default: %(default)s)")
    parser.add_argument("--days", type=int, default=14, help="(default: %(default)s)")
    parser.add_argument("--arrivals", type=int, default=400, help="a day (default: %(default)s)")
    options = parser.parse_args()
    print("The share of runs that ever name a false winner, whose intervals always hold a true")
    print(f"lift of {TRUE_LIFT:.0%}, and that ever find it: by purchase rate | by revenue")
    has_missed = False
    for number, (name, shop) in enumerate(SHOPS.items()):
        last, counts = len(shop.shares) - 1, {METRIC: np.zeros(3), REVENUE: np.zeros(3)}
        for seed in range(number * options.runs, (number + 1) * options.runs):
            equal, lifted = (
                list(daily_looks(shop, lift, options.days, options.arrivals, seed))
                for lift in (0, TRUE_LIFT)
            )
            for measure in counts:
                counts[measure] += [
                    any(look.found[measure].winner is not None for look in equal),
                    all(is_covered(look, measure, last) for look in lifted),
                    any(look.found[measure].winner == last for look in lifted),
                ]
        shares = [each / options.runs for each in counts.values()]
        cells = (" ".join(f"{share:6.1%}" for share in each) for each in shares)
        print(f"{name:32}{' | '.join(cells)}", flush=True)
        has_missed |= any(s[0] > MOST_FALSE_WINNERS or s[1] < LEAST_COVERED for s in shares)
    if has_missed:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
