"""Time our exchange beside two baselines, on the same data and with 2048-bit keys.

    pip install -r benchmarks/requirements.txt
    python benchmarks/exchange.py DIR

DIR holds recommender/users.csv and recommender/feedback.csv. A time is the CPU time of both parties
for one user, with all randomness. The exit status is 1 if a speed-up is below its target.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from exchange_on_phe import PaperExchange
from exchange_workload import (
    KEY_BITS,
    LIST_LENGTH,
    NOISE_TOLERANCE,
    Exchange,
    Workload,
    cpu_seconds,
    read_workload,
    time_exchange,
)
from rich.console import Console
from rich.progress import track
from rich.table import Table

from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.paillier import generate_key
from ppsr.exchange.provider_side import encrypt_weights, rank
from ppsr.exchange.recommender_side import blind, sum_degrees, unshuffle

OURS, PAPER, HEU = "Ours", "Paper on phe", "Unpacked on HEU"
TARGET_SPEED_UPS = {PAPER: 45.0, HEU: 3.5}
# Interleaved, so that a drift in the machine's speed falls on all three. The paper's runs once,
# because it takes about a minute.
SCHEDULE = [OURS, HEU, OURS, HEU, OURS, PAPER, OURS, HEU, OURS]


class OurExchange:
    tolerance = NOISE_TOLERANCE

    def __init__(self, workload: Workload) -> None:
        self.preferences = workload.candidates
        self._key = generate_key(KEY_BITS)
        self._key.encrypt_all([0])  # The first encryption builds the tables.

    def run(self, weights: np.ndarray) -> list[int]:
        public = self._key.public
        encrypted_weights = encrypt_weights(self._key, weights)
        degrees = sum_degrees(public, encrypted_weights, self.preferences)
        blinded = blind(public, degrees, BlindingConfig())
        positions = rank(self._key, blinded.ciphertexts, blinded.slots, LIST_LENGTH)
        return unshuffle(blinded.shuffle, positions)


def time_our_cryptography(directory: Path, runs: int = 5) -> float:
    """The median CPU seconds of one exchange for both parties, without the one-off set-up."""
    workload = read_workload(directory)
    exchange = OurExchange(workload)
    return median(time_exchange(exchange, workload.draw_weights(seed)) for seed in range(runs))


def compare(workload: Workload) -> bool:
    """Print the comparison, and say whether every target is met."""
    # Imported here, so that timing ours alone does not need HEU.
    from exchange_on_heu import HeuExchange

    builders: dict[str, Callable[[Workload], Exchange]] = {
        OURS: OurExchange,
        PAPER: PaperExchange,
        HEU: HeuExchange,
    }
    exchanges: dict[str, Exchange] = {}
    set_up: dict[str, float] = {}
    for name, build in builders.items():
        exchanges[name], set_up[name] = cpu_seconds(partial(build, workload))

    times: dict[str, list[float]] = {name: [] for name in exchanges}
    # Redrawing in the background would count as CPU time.
    schedule = track(SCHEDULE, "Timing", auto_refresh=False, console=Console(stderr=True))
    for seed, name in enumerate(schedule):
        times[name].append(time_exchange(exchanges[name], workload.draw_weights(seed)))
    speed_ups = {name: median(times[name]) / median(times[OURS]) for name in TARGET_SPEED_UPS}

    table = Table("Exchange", "Items", "Set-up", "Median", "Range", "Speed-up (target)")
    table.title = f"CPU seconds for one user, with a panel of {workload.items.shape[0]:,}"
    for name, seconds in times.items():
        table.add_row(
            name,
            f"{exchanges[name].preferences.shape[1]:,}",
            f"{set_up[name]:.2f}",
            f"{median(seconds):.2f}",
            f"{min(seconds):.2f}–{max(seconds):.2f}" if len(seconds) > 1 else "one run",
            "" if name == OURS else f"{speed_ups[name]:.1f}× ({TARGET_SPEED_UPS[name]:g}×)",
        )
    Console().print(table)
    return all(speed_ups[name] >= target for name, target in TARGET_SPEED_UPS.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", metavar="DIR", type=Path)
    if not compare(read_workload(parser.parse_args().directory)):
        sys.exit("A speed-up is below its target.")


if __name__ == "__main__":
    main()
