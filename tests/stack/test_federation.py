"""A hub and two members as real processes, from the first `up` to one after a crash."""

import re
import socket
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest

from ppsr_tools.demo.client import get
from ppsr_tools.demo.federation import FEATURES, books, write_shop
from tests.benchmarks.running import assert_positive, benchmark

pytestmark = pytest.mark.slow


def test_a_federation_is_made_runs_a_round_and_is_remembered(home, tmp_path):
    home.run("up", "--detach", "--members", "2", "--features", FEATURES)
    status = home.status()
    assert status["members"]["a"] == status["recommender"]
    assert set(status["members"]["b"]["processes"]) == {
        f"member-b-{name}" for name in ["redis", "web", "worker"]
    }
    settings = [home.settings(party) for party in ["recommender", "hub", "member-b"]]
    assert len({each["PPSR_KEY_SECRET"] for each in settings}) == 3
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        home.database("hub", dbname="member-b")
    assert "shares age:" in home.attempt("up", "--features", "region").stderr

    # Member b's beat is a child of its worker, and the round below needs it back.
    for child in psutil.Process(
        status["members"]["b"]["processes"]["member-b-worker"]["pid"]
    ).children():
        child.kill()

    # Here the noise is real, so b has enough readers to outweigh any likely draw of it.
    for name, readers in {"a": 0, "b": 3000}.items():
        write_shop(tmp_path / name, readers=readers, seed=0)
    # The benchmark loads both members and runs the round, which saves it a federation of its own.
    shown = benchmark("federation_round", tmp_path, "--features", FEATURES, "--home", home.path)
    assert "serve the latest result: a, b.\n" in shown
    assert_positive(shown, "The largest process held # MiB", "The round took # s")
    # Member a has no users at all, so what it knows of this visitor came from b.
    genres = {book["item_id"]: book["categories"] for book in books()}
    answer = get(status["recommender"], "recommendations", feature=["age=70", "region=hills"], n=5)
    assert {genres[item["item_id"]] for item in answer["items"]} == {"Gardening", "Poetry"}

    # A start must leave a pairing that the operator made. Member b stands in for their provider.
    elsewhere = status["members"]["b"]["url"]
    home.query("UPDATE recommender_provider SET url = %s, fingerprint = repeat('0', 64)", elsewhere)
    psutil.Process(status["processes"]["supervisor"]["pid"]).kill()
    assert home.processes()
    home.run("down")
    assert home.processes() == []

    with socket.create_server(("127.0.0.1", urlsplit(status["hub"]["url"]).port)):
        home.run("up", "--detach")
    assert home.status()["hub"]["url"] != status["hub"]["url"]
    assert home.query("SELECT url FROM recommender_provider") == [(elsewhere,)]
    assert "Round 2 closes: unchanged." in home.run("hub", "round")
    assert home.run("hub", "verify").startswith("The ledger holds")


def test_the_demo_catches_its_cheat_and_helps_its_smallest_shop(home):
    shown = home.run("demo", "--federation", "--exit")

    assert "a uploads nothing." in shown
    assert "d's upload is rejected" in shown
    assert "serve the latest result: a, b, c, d." in shown
    alone, after = shown.partition("At a, alone")[2].split("At a, after the round")
    assert "Liked by people" in after
    assert len(re.findall("Gardening|Poetry", after)) > len(re.findall("Gardening|Poetry", alone))
