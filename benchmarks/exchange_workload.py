"""The data that every exchange in the benchmark is given, and how it is timed."""

import csv
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from scipy.sparse import csc_array, csr_array

from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.epoch import EpochConfig, choose_candidates
from ppsr.exchange.terms import LARGEST_WEIGHT, NEIGHBOURS

KEY_BITS = 2048
LIST_LENGTH = 20
# A draw of the default noise goes beyond 20 scales about once in 500 million.
NOISE_TOLERANCE = float(20 * BlindingConfig().noise_scale)

T = TypeVar("T")


@dataclass(frozen=True)
class Workload:
    """Preferences of the panel (rows) for every item with feedback, and for the candidates."""

    items: csc_array
    candidates: csc_array

    def draw_weights(self, seed: int) -> np.ndarray:
        """Weights of the product's shape. An exchange's cost does not depend on their values."""
        rng = np.random.default_rng(seed)
        panel = self.items.shape[0]
        neighbours = rng.choice(panel, min(NEIGHBOURS, panel), replace=False)
        weights = np.zeros(panel, dtype=np.int64)
        weights[neighbours] = rng.integers(1, LARGEST_WEIGHT + 1, len(neighbours))
        return weights


class Exchange(Protocol):
    """Both parties of one implementation. Its constructor does all the one-off set-up."""

    preferences: csc_array
    # How far noise or rounding may plausibly move a degree.
    tolerance: float

    def run(self, weights: np.ndarray) -> list[int]:
        """One whole exchange, giving the best columns of `preferences`."""


def read_workload(directory: Path) -> Workload:
    """Read the recommender's import files. The panel is every linked user with feedback."""
    users = _read_rows(directory / "recommender" / "users.csv")
    linked = {row["user_id"] for row in users if row.get("social_id")}
    liked = {
        (row["user_id"], row["item_id"]): _is_like(row)
        for row in _read_rows(directory / "recommender" / "feedback.csv")
        if row["user_id"] in linked
    }
    rows = np.unique([user for user, _ in liked], return_inverse=True)[1]
    columns = np.unique([item for _, item in liked], return_inverse=True)[1]
    preferences = csr_array((np.array(list(liked.values()), dtype=np.int8), (rows, columns)))
    preferences.eliminate_zeros()
    candidates = choose_candidates(preferences, EpochConfig())
    return Workload(preferences.tocsc(), preferences[:, candidates].tocsc())


def cpu_seconds(action: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The action's result, and the user and system time that all threads spent on it."""
    start = time.process_time()
    result = action(*arguments)
    return result, time.process_time() - start


def time_exchange(exchange: Exchange, weights: np.ndarray) -> float:
    """CPU seconds for one exchange, whose list is then checked against the sums in the clear."""
    best, seconds = cpu_seconds(lambda: exchange.run(weights))
    degrees = weights @ exchange.preferences
    expected = np.sort(degrees)[::-1][:LIST_LENGTH]
    shortfall = expected[: len(best)] - degrees[best]
    if not best or np.any(shortfall > 2 * exchange.tolerance):
        raise RuntimeError(f"{type(exchange).__name__} returned a wrong list.")
    return seconds


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _is_like(row: dict[str, str]) -> bool:
    kind = row.get("type") or "like"
    return float(row["value"]) >= 4 if kind == "rating" else kind in {"like", "purchase", "play"}
