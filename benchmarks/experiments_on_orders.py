"""How many fewer users an experiment needs when it allows for what each of them did before.

    python benchmarks/experiments_on_orders.py FILE --start 2011-09-01 [--days 28] [--lift 0.2]

FILE is a shop's order lines as CSV, with user_id, item_id, timestamp, quantity and price. Customers
who had ordered before the start are drawn with replacement and split at random, and one half's
revenue in the following days is raised by the lift. Both counts of users have revenue capped.
"""

import argparse
import csv
from datetime import datetime
from pathlib import Path

import numpy as np

from ppsr.arrays import Records
from ppsr.credit import DAY, DEED
from ppsr.experiments import outcomes
from ppsr.experiments.comparison import compare
from ppsr.experiments.outcomes import METRIC, PARTICIPANT, REVENUE
from ppsr.experiments.totals import add_up
from ppsr.feedback import PURCHASE, RETURN, FeedbackConfig

POWER = 0.8
# The split is looked at again each time that it has grown by a twentieth.
SIZES = np.unique(np.geomspace(200, 200_000, 142).astype(int))


def read_orders(path: Path) -> Records:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    deeds = np.zeros(len(rows), DEED)
    for name in ("user", "item"):
        deeds[name] = np.unique([row[f"{name}_id"] for row in rows], return_inverse=True)[1] + 1
    deeds["time"] = [datetime.fromisoformat(row["timestamp"]).timestamp() for row in rows]
    deeds["price"] = [row["price"] for row in rows]
    quantities = np.array([row["quantity"] for row in rows], float)
    deeds["type"], deeds["quantity"] = np.where(quantities < 0, RETURN, PURCHASE), abs(quantities)
    deeds["product"], deeds["value"] = deeds["item"], 1
    return deeds[deeds["user"].argsort(kind="stable")]


def customers_at(start: float, days: int, deeds: Records) -> tuple[Records, Records]:
    """Those who had ordered by the start, and their outcomes."""
    config, past = FeedbackConfig(), deeds[deeds["time"] < start]
    users, firsts = np.unique(past["user"], return_index=True)
    customers = np.zeros(len(users), PARTICIPANT)
    customers["user"], customers["time"] = users, start
    histories = np.split(past, firsts[1:])
    customers["before"] = [outcomes.before(each, start, REVENUE, config) for each in histories]
    theirs = deeds[np.isin(deeds["user"], users) & (deeds["time"] < start + days * DAY)]
    return customers, outcomes.after(theirs, customers, REVENUE, config)[0]


def users_to_find(customers: Records, done: Records, lift: float, seed: int) -> float:
    """At the first look that names the raised half as the winner."""
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(customers), size=SIZES[-1])
    users, done = customers[drawn], done[drawn]
    users["variant"] = rng.integers(2, size=len(users))
    done[METRIC] = done[REVENUE] = done[REVENUE] * (1 + lift * users["variant"])
    for size in SIZES:
        sums = add_up(users[:size], done[:size], done[:size], 2).compared[REVENUE]
        if compare(sums, (0.5, 0.5), lift, is_rate=False).winner == 1:
            return float(size)
    return float(SIZES[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--start", type=datetime.fromisoformat, required=True)
    parser.add_argument("--days", type=int, default=28, help="(default: %(default)s)")
    parser.add_argument("--lift", type=float, default=0.2, help="(default: %(default)s)")
    parser.add_argument("--runs", type=int, default=100, help="(default: %(default)s)")
    options = parser.parse_args()
    customers, done = customers_at(
        options.start.timestamp(), options.days, read_orders(options.file)
    )
    unknown = customers.copy()
    unknown["before"] = 0
    adjusted, plain = (
        np.quantile(
            [users_to_find(each, done, options.lift, n) for n in range(options.runs)], POWER
        )
        for each in (customers, unknown)
    )
    print(f"Of {len(customers):,} customers, {np.count_nonzero(done[REVENUE]):,} ordered again.")
    print(f"{POWER:.0%} of runs find the lift by {adjusted:,.0f} users, or by {plain:,.0f} without")
    print(f"the adjustment. That is {1 - adjusted / plain:.0%} fewer.")


if __name__ == "__main__":
    main()
