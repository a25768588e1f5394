"""Time the sketch exchange beside three others, on the same data and with 2048-bit keys.

    python benchmarks/exchange.py DIR

DIR holds recommender/users.csv and recommender/feedback.csv. A time is the CPU time of both parties
for one user, with all randomness. The exit status is 1 if a figure misses its target. One
baseline needs sf-heu, which `./run test` installs under Python 3.11 on x86-64 Linux.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

import numpy as np
from exchange_on_heu import HeuExchange
from exchange_on_phe import PaperExchange
from exchange_on_sketches import SketchExchange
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

DIRECT, PAPER, HEU = "Direct method", "Paper on phe", "Unpacked on HEU"
TARGET_SPEED_UPS = {DIRECT: 0, PAPER: 3000, HEU: 300}
LONGEST_ROW_SECONDS = 0.012
# Sketches are timed between all of these, so that a drift in the machine's speed falls on each.
# The paper's runs once, because it takes about a minute.
SCHEDULE = [DIRECT, HEU, DIRECT, PAPER, HEU, DIRECT, HEU]
SKETCHES_BETWEEN = 20


class DirectExchange:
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


def compare(workload: Workload) -> bool:
    """Print the comparison, and say whether every target is met."""
    sketches, keys = cpu_seconds(SketchExchange, workload)
    proving, checking, unproved = sketches.upload()
    others: dict[str, Exchange] = {
        DIRECT: DirectExchange(workload),
        PAPER: PaperExchange(workload),
        HEU: HeuExchange(workload),
    }
    ours: list[float] = []
    times: dict[str, list[float]] = {name: [] for name in others}
    # Redrawing in the background would count as CPU time.
    schedule = track(SCHEDULE, "Timing", auto_refresh=False, console=Console(stderr=True))
    for seed, name in enumerate(schedule):
        ours += [sketches.time_exchange(workload.draw_weights(n)) for n in range(SKETCHES_BETWEEN)]
        times[name].append(time_exchange(others[name], workload.draw_weights(seed)))
    speed_ups = {name: median(seconds) / median(ours) for name, seconds in times.items()}

    members = workload.items.shape[0]
    table = Table("Exchange", "Median", "Range", "A sketch is faster by", "Target")
    table.title = f"CPU milliseconds for one user, with a panel of {members:,}"
    for name, seconds in {"Sketch": ours, **times}.items():
        table.add_row(
            name,
            f"{1000 * median(seconds):,.1f}",
            f"{1000 * min(seconds):,.1f}–{1000 * max(seconds):,.1f}",
            f"{speed_ups.get(name, 1):,.0f}×",
            f"{target:,}×" if (target := TARGET_SPEED_UPS.get(name)) else "",
        )
    Console().print(table)
    row = proving + checking
    print(f"Once an epoch: {1000 * proving:.1f} ms to prove a row, {1000 * checking:.1f} to check,")
    print(f"  {row * members:.1f} s in all. A row of the first release: {1000 * unproved:.1f} ms.")
    print(f"Once for a pair of keys, with the tables: {keys:.1f} s.")
    is_fast = all(speed_ups[name] >= target for name, target in TARGET_SPEED_UPS.items())
    return is_fast and row <= max(LONGEST_ROW_SECONDS, unproved)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", metavar="DIR", type=Path)
    if not compare(read_workload(parser.parse_args().directory)):
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
