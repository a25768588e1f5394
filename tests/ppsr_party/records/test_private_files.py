"""Every file that a command fills with people's data is its owner's alone."""

import os
import stat

import pytest
from django.core.management import call_command

from ppsr_party.records.files import exporting
from tests.shop import fill


@pytest.fixture(autouse=True)
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def readable_by_all(path):
    path.write_text("old")
    assert mode(path) == 0o666
    return path


@pytest.mark.parametrize("as_provider", [False, True])
def test_an_export_and_the_folder_that_it_makes(export, tmp_path, as_provider):
    export(new := tmp_path / "new", as_provider=as_provider)
    assert mode(new) == 0o700
    assert {mode(path) for path in new.iterdir()} == {0o600}

    for path in [new, *new.iterdir()]:
        path.chmod(0o755)
    export(new, as_provider=as_provider)
    assert {mode(path) for path in new.iterdir()} == {0o600}
    # The folder may be one that others use too.
    assert mode(new) == 0o755


def test_an_export_as_json_lines(export, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "CSV_NAMES", 1)
    export(tmp_path)
    assert mode(tmp_path / "users.jsonl") == 0o600


def test_refused_rows(load, folder, tmp_path):
    refused = readable_by_all(tmp_path / "refused.csv")
    load(folder(feedback="user_id,item_id\nann,unknown\n"), "--skip-bad", str(refused))
    assert "ann" in refused.read_text()
    assert mode(refused) == 0o600


@pytest.mark.slow
def test_lists_for_many_users(api, train, tmp_path):
    fill(api)
    train(clusters=2)
    (tmp_path / "ids").write_text("food-fan-1\n")
    lists = readable_by_all(tmp_path / "lists.csv")
    call_command("recommend", "--users", tmp_path / "ids", "--out", lists)
    assert "food-fan-1" in lists.read_text()
    assert mode(lists) == 0o600
