"""How long it takes to put users in groups: the first time, and again after a week's changes.

    python benchmarks/grouping.py [--scale 110] [--density 0.5]

The users and likes are synthetic.py's: by default over a million users, with 27 million likes. Each
time runs from the opinions to the groups' rows. The exit status is 1 if one is too long.
"""

import argparse
import sys
import time

import numpy as np
import synthetic

from ppsr.exchange.groups import NO_GROUPS, Groups
from ppsr.exchange.shares import group
from ppsr.feedback import Opinions

MOST_CPU_SECONDS = 300
# Of the users: who have come since the last epoch, and who have been erased.
NEWCOMERS, ERASED = 0.02, 0.01


def time_grouping(label: str, earlier: Groups, opinions: Opinions) -> tuple[Groups, float]:
    start = time.process_time()
    grouped = group(opinions, earlier)
    groups, shares = grouped.groups, grouped.shares
    shares.tastes_of(groups.users)
    seconds = time.process_time() - start
    print(
        f"{label}: {len(groups.users):,} users, {len(shares.sizes):,} groups, {seconds:.2f} CPU s"
    )
    return groups, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=110, help="(default: %(default)s)")
    parser.add_argument("--density", type=float, default=0.5, help="(default: %(default)s)")
    options = parser.parse_args()
    rows = synthetic.generate(options.scale, density=options.density).feedback
    rows = rows[np.lexsort((rows["item"], rows["user"]))]
    # Every row counts as a like, which is the most work.
    everyone = Opinions(rows["user"], rows["item"], np.ones(len(rows)), np.ones(len(rows)))
    lots = np.random.default_rng(0).random(everyone.users.max() + 1)[everyone.users]
    groups, first = time_grouping("At first", NO_GROUPS, everyone.where(lots > NEWCOMERS))
    _, later = time_grouping("A week later", groups, everyone.where(lots < 1 - ERASED))
    if max(first, later) > MOST_CPU_SECONDS:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
