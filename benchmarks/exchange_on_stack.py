"""What HTTP, Celery and PostgreSQL add to an exchange's cryptography.

    python benchmarks/exchange_on_stack.py DIR

DIR holds recommender/ and provider/ files. The stack's figure is the CPU time of every process of
both parties, similarity included. The exit status is 1 if the ratio is over the limit.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from deployment import deployed
from exchange import time_our_cryptography

LIMIT = 1.5
WARM_UP, TIMED = 8, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as home, deployed(Path(home)) as stack:
        stack.load(folder)
        stack.new_epoch("direct")
        linked = "SELECT external_id FROM recommender_user WHERE social_id <> '' LIMIT %s"
        users = [user for (user,) in stack.rows(linked, WARM_UP + TIMED)]
        # Each worker process builds its tables and matrices once.
        stack.sign_up(users[:WARM_UP])
        stack.wait_for_jobs()
        cost = stack.time_exchanges(users[WARM_UP:])
    bare = time_our_cryptography(folder)
    print(f"Cryptography alone: {bare:.2f} CPU s")
    print(f"Through the stack:  {cost.cpu_seconds:.2f} CPU s, {cost.seconds:.2f} s to wait")
    print(f"Traffic:            {cost.traffic / 1e6:.2f} MB")
    print(f"Ratio:              {cost.cpu_seconds / bare:.2f} (at most {LIMIT})")
    sys.exit(cost.cpu_seconds / bare > LIMIT)


if __name__ == "__main__":
    main()
