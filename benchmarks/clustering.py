"""Time an iteration of Algorithm 1 against scikit-learn's multiplicative NMF on the same views.

    python benchmarks/clustering.py DIR [--clusters K]

DIR holds recommender/items.csv, and maybe recommender/feedback.csv, in the import format. Both
sides get the same single-precision matrices and one thread. scikit-learn factorises each view, and
is given only the items that have it. The exit status is 1 if the ratio is over the limit.
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_limits

from ppsr.clustering.nmf import MultiViewNMF
from ppsr.clustering.views import ClusteringConfig, ItemContent, build_views

LIMIT = 1.2
ITERATIONS = 20
REPEATS = 9
LIKED_STARS = 4


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        yield from csv.DictReader(file)


def is_liked(row: dict[str, str]) -> bool:
    if row.get("type") == "rating":
        return float(row["value"]) >= LIKED_STARS
    return row.get("type") != "dislike"


def read_views(folder: Path) -> list[csr_array]:
    items = {row["item_id"]: row for row in read_rows(folder / "items.csv")}
    contents = [
        ItemContent(
            description=row.get("description", ""),
            tags=row.get("tags", "").split("|"),
            categories=row.get("categories", "").split("|"),
            texts={name: text for name, text in row.items() if name.startswith("text_")},
        )
        for row in items.values()
    ]
    positions = {item_id: position for position, item_id in enumerate(items)}
    feedback = folder / "feedback.csv"
    users: dict[str, int] = {}
    likes = [
        (positions[row["item_id"]], users.setdefault(row["user_id"], len(users)))
        for row in (read_rows(feedback) if feedback.exists() else ())
        if is_liked(row) and row["item_id"] in positions
    ]
    pairs = np.array(likes, np.int32).reshape(-1, 2)
    audience = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(items), len(users)))
    return [view.matrix for view in build_views(contents, audience).values()]


def time_ours(model: MultiViewNMF) -> float:
    began = process_time()
    for _ in range(ITERATIONS):
        model.iterate()
    return (process_time() - began) / ITERATIONS


def time_scikit_learn(model: MultiViewNMF) -> float:
    """From the model's own factors. A one-iteration run is subtracted, to leave out the setup."""

    def run(iterations: int) -> float:
        starts = [(view.coefficients.copy(), view.basis.T.copy()) for view in model.views]
        began = process_time()
        for view, (w, h) in zip(model.views, starts, strict=True):
            non_negative_factorization(
                view.matrix, w, h, len(h), init="custom", solver="mu", tol=0, max_iter=iterations
            )
        return process_time() - began

    return (run(ITERATIONS + 1) - run(1)) / ITERATIONS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--clusters", type=int, default=20, metavar="K", help="default: 20")
    args = parser.parse_args()
    views = read_views(args.folder / "recommender")
    if not views:
        parser.error("no item has a view")
    items = views[0].shape[0]
    start = np.random.default_rng(0).uniform(0.1, 1, (items, args.clusters))
    timings = []
    with threadpool_limits(1):
        for _ in range(REPEATS):
            model = MultiViewNMF(views, start, ClusteringConfig().coupling)
            timings.append((time_scikit_learn(model), time_ours(model)))
    theirs, ours = map(median, zip(*timings, strict=True))
    print(f"{items:,} items, {len(views)} views, K = {args.clusters}")
    print(f"CPU time per iteration, median of {REPEATS} alternating runs:")
    print(f"  Algorithm 1   {ours * 1000:8.2f} ms")
    print(f"  scikit-learn  {theirs * 1000:8.2f} ms")
    print(f"  ratio         {ours / theirs:8.2f} (limit {LIMIT})")
    if ours / theirs > LIMIT:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
