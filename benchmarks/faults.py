"""Kill a stack's processes at random while clients use it, then check that nothing was lost.

    python benchmarks/faults.py [--kills 56] [--pause 3.5] [--seed 0]

It starts a stack in a temporary home, on the demo's data. Clients write, sign up linked users, read
lists, train and renew the epoch. One reply in five to them, and from the provider, is dropped. The
exit status is 1 if a check fails, and the home is then kept for its logs.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import faults_checks
import psutil
import redis
from deployment import deployed, settings_of
from faults_clients import Clients
from faults_proxy import DroppingProxy

from ppsr_tools.demo.client import DATA
from ppsr_tools.stack import control
from ppsr_tools.stack.status import read_status

PARTIES = ("recommender", "provider")
# In this order first, so that a short run has one of each kind.
FAULTS = [
    "recommender-worker-exchange",
    "recommender-web",
    "flush recommender",
    "recommender-redis",
    "provider",
    "postgres",
    "children of recommender-worker-batch",
    "provider-worker-exchange",
    "provider-redis",
    "recommender-beat",
    "children of recommender-worker-exchange",
    "provider-web",
    "flush provider",
    "recommender-worker-batch",
    "children of recommender-web",
    "children of provider-worker-exchange",
    "children of postgres",
]


def faults(chance: random.Random) -> Iterator[str]:
    yield from FAULTS
    while True:
        yield from chance.sample(FAULTS, len(FAULTS))


def strike(home: Path, fault: str, chance: random.Random) -> bool:
    """False if its target is down already."""
    status = read_status(home)
    programs = status["processes"].copy()
    for party in PARTIES:
        programs |= status[party]["processes"]
    *how, target = fault.split()
    names = status["provider"]["processes"] if fault == "provider" else [target]
    with suppress(psutil.NoSuchProcess, redis.ConnectionError):
        if how == ["flush"]:
            with redis.Redis.from_url(settings_of(home, target)["REDIS_URL"]) as store:
                return bool(store.flushall())
        victims = [psutil.Process(programs[name]["pid"]) for name in names if programs[name]["pid"]]
        if how:
            children = [child for victim in victims for child in victim.children()]
            victims = chance.sample(children, min(2, len(children)))
        for victim in victims:
            victim.kill()
        return bool(victims)
    return False


def wreak(home: Path, kills: int, pause: float, seed: int) -> Counter[str]:
    """Flushes come on top of the kills."""
    chance, done = random.Random(seed), Counter[str]()
    for fault in faults(chance):
        time.sleep(chance.uniform(0, 2 * pause))
        if strike(home, fault, chance):
            print(fault, file=sys.stderr)
            done["flushes" if fault.startswith("flush") else "kills"] += 1
        if done["kills"] == kills:
            break
    return done


def run(home: Path, kills: int, pause: float, seed: int) -> bool:
    # Every model is kept, to be checked. The sign-ups make the exchanges.
    os.environ |= {"PPSR_KEPT_MODELS": "1000", "PPSR_TRAINING_EXCHANGES": "2"}
    with control.running_stack(home) as status, ExitStack() as cleanup:
        proxies = {
            party: cleanup.enter_context(DroppingProxy(status[party]["url"], seed))
            for party in PARTIES
        }
        with deployed(home) as stack:
            stack.load(DATA)
            credential = stack.run("provider", "add-partner", "recommender")
            argv, env = control.ppsr_command(home, "pair", proxies["provider"].url)
            subprocess.run(argv, env=env, input=credential, text=True, check=True, stdout=2)
            stack.run("train")

        clients = Clients(home, status, {party: proxies[party].url for party in PARTIES}, seed)
        for proxy in proxies.values():
            proxy.share = 0.2
        with clients.working():
            faults_checks.eventually(lambda: len(clients.newcomers) > 1)
            done = wreak(home, kills, pause, seed)
            calm = time.monotonic()
            for proxy in proxies.values():
                proxy.share = 0
        # This waits for the supervisor's restarts, and starts nothing itself.
        with deployed(home) as stack:
            faults_checks.settle(stack)
            print(
                f"{done['kills']} kills, {done['flushes']} flushes and "
                f"{sum(proxy.dropped for proxy in proxies.values())} dropped replies. "
                f"Settling took {time.monotonic() - calm:.0f} s."
            )
            return faults_checks.report(stack, clients)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=56)
    parser.add_argument("--pause", type=float, default=3.5, help="mean seconds between faults")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    home = Path(tempfile.mkdtemp(prefix="ppsr-faults-")).resolve()
    print(f"The home is {home}", file=sys.stderr)
    if not run(home, options.kills, options.pause, options.seed):
        return 1
    shutil.rmtree(home)
    return 0


if __name__ == "__main__":
    sys.exit(main())
