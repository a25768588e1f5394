"""What a scenario with five rules costs beside a plain list.

    python benchmarks/scenario.py [--scale 10] [--home DIR]

The two are asked for in turn, by one client, for the same users.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import synthetic
from deployment import deployed

TARGET = 1.5
RULES = {
    "attribute": ["price<=60"],
    "boosts": [{"category": ["category-3"], "factor": 2}],
    "pins": [{"item_id": "item-7", "position": 2}],
    "caps": [{"by": "category", "most": 3}],
    "rotation": {"shown": 3},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=10, help="of the data (default: 10)")
    parser.add_argument("--requests", type=int, default=1000, help="of each (default: 1000)")
    parser.add_argument("--home", type=Path, help="keep the stack's data here for the next run")
    arguments = parser.parse_args()

    times: dict[str, list[float]] = {"": [], "five-rules": []}
    with tempfile.TemporaryDirectory() as folder, deployed(arguments.home or Path(folder)) as stack:
        if not stack.value("SELECT count(*) FROM recommender_modelversion"):
            synthetic.write_recommender(synthetic.generate(arguments.scale), Path(folder, "data"))
            Path(folder, "data/users.csv").unlink()  # so that nobody is linked
            stack.run("load", Path(folder, "data"))
            stack.run("train")
        stack.api.post("scenarios", json={"name": "five-rules", "rules": RULES}).raise_for_status()
        for user in synthetic.ids("user", (n % 250 for n in range(arguments.requests))):
            for scenario, taken in times.items():
                start = time.perf_counter()
                query = {"user_id": user, "scenario": scenario}
                stack.api.get("recommendations", params=query).raise_for_status()
                taken.append(1000 * (time.perf_counter() - start))
    plain, ruled = map(statistics.median, times.values())
    print(
        f"Medians: {plain:.2f} ms plain and {ruled:.2f} ms with rules, {ruled / plain:.2f} times."
    )
    return int(ruled / plain > TARGET)


if __name__ == "__main__":
    sys.exit(main())
