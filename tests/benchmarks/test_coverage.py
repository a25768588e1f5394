import re

from tests.benchmarks.running import CHECKOUT


def test_some_test_runs_every_benchmark():
    scripts = {
        path.stem
        for path in (CHECKOUT / "benchmarks").glob("*.py")
        if "__main__" in path.read_text()
    }
    tests = "".join(path.read_text() for path in (CHECKOUT / "tests").rglob("*.py"))
    assert set(re.findall(r'\bbenchmark\(\s*"(\w+)"', tests)) == scripts
