"""The benchmarks that need no stack, at a tiny size."""

import ast
import os
import re

import pytest

from ppsr_tools.demo.federation import FEATURES, write_shop
from tests.benchmarks.running import assert_positive, benchmark, figures
from tests.programs import find_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    for seed, name in enumerate("ab"):
        write_shop(folder / name, readers=600, seed=seed)
    return lambda name: benchmark(
        "federation_studies", name, folder, "--features", FEATURES, "--runs=1"
    )


def test_synthetic_data_has_the_size_that_was_asked_for(invented):
    rows = {path.stem: path.read_text().count("\n") - 1 for path in invented.glob("*/*.csv")}
    assert rows == {
        **{"users": 200, "items": 200, "feedback": 2000},
        **{"accounts": 240, "links": 180, "follows": 800, "posts": 120, "reactions": 400},
    }


def test_clustering(invented):
    shown = benchmark("clustering", invented, "--clusters=4")
    assert_positive(shown, "200 items, # views", "Algorithm 1 # ms", "scikit-learn # ms", "ratio #")


def test_exchange(tmp_path):
    """It checks every implementation's answers against sums in the clear."""
    pytest.importorskip("heu", reason="sf-heu is installed only for Python 3.11 on x86-64 Linux")
    benchmark("synthetic", tmp_path, "--scale=0.005", "--density=0.1")
    assert_positive(
        benchmark("exchange", tmp_path),
        *(f"│ {name} │ #" for name in ["Sketch", "Direct*", "Paper*", "Unpacked*"]),
        "# ms to prove a row, # to check, # s in all. A row of the first release: # ms",
        "with the tables: # s",
    )


def test_no_write_is_lost_or_made_late_when_hosts_are_lost():
    find_program("caddy")
    find_program("ip")
    if os.geteuid() != 0:
        pytest.skip("Only root can make network namespaces.")
    shown = benchmark("failover", "--seconds=1")
    assert figures(shown, "ended at attempt #")[0] >= 2
    for writes in ("acknowledged writes, # were lost", "that failed and were missing, # were made"):
        checked, wrong = figures(shown, f"Of # {writes}")
        assert checked > 0
        assert wrong == 0


def test_admin():
    """It fails on any page that is not served."""
    shown = benchmark("admin", "--rows=20000", "--repeats=1")
    assert shown.startswith("Counted 10,000 answers")
    pages = shown.splitlines()[2:]
    assert len(pages) > 50
    for page in pages:
        assert_positive(page, "/admin/* # # #")


def test_the_study_of_votes(study):
    fates = dict(re.findall(r"(.+) \(\d+ users\): (.+)", study("votes")))
    assert len(fates) == 5 * 4
    assert all(sum(ast.literal_eval(counts).values()) == 1 for counts in fates.values())
    assert "accepted" in fates["honest, largest"]
    assert "rejected" in fates["inflated, largest"]


def test_the_study_of_lies(study):
    lies = study("lies").splitlines()
    assert len(lies) == 3
    for lie in lies:
        share, before, after = figures(lie, "fake likes by #% of users, place # to #")
        assert share <= 100
        assert min(before, after) >= 1


def test_the_study_of_categories(study):
    lists = study("categories").splitlines()
    assert len(lists) == 3
    for line in lists:
        assert_positive(line, "precision@10 # on others' items, # users")


def test_the_study_of_growth():
    shown = benchmark("federation_studies", "growth", "--users=500", "--runs=1")
    lists = "0 likes: popularity #, pooled #; 10 likes: popularity #, pooled #"
    assert_positive(shown, f"1,500 users, μ = 1: {lists}", f"1,500 users, no noise: {lists}")


def test_experiments():
    shown = benchmark("experiments", "--runs=1", "--days=2")
    assert "lists that only move purchases" in shown


def test_experiments_on_orders(tmp_path):
    lines = [
        f"u{n},tea,2026-{month}-01,1,{n + month}" for n in range(1, 99) for month in (10, 11, 12)
    ]
    (orders := tmp_path / "orders.csv").write_text(
        "\n".join(["user_id,item_id,timestamp,quantity,price", *lines])
    )
    shown = benchmark("experiments_on_orders", orders, "--start=2026-11-20", "--runs=2")
    assert "Of 98 customers, 98 ordered again." in shown
    adjusted, plain = figures(shown, "by # users, or by # without")
    assert adjusted < plain


def test_grouping():
    shown = benchmark("grouping", "--scale=0.1")
    assert_positive(shown, *(f"{when}: # users, # groups, #" for when in ("At first", "later")))


def test_mastodon_reading():
    """It fails if any member's stored follows differ from the server's."""
    shown = benchmark("mastodon_reading", "--members=5", "--largest=450")
    assert_positive(shown, "450 follows: # calls", "round: # calls each", "members take # hours")
    assert figures(shown, "minutes, # refused") == [0]
