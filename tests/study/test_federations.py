import csv
import json
from contextlib import suppress
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from ppsr_tools.study.federation import audit, evaluation
from tests.federations import invented_member, no_noise

pytestmark = pytest.mark.slow

KINDS = ("", "_heavy", "_later", "_later_heavy")


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_member(folder, data):
    folder.mkdir()
    users = zip(data.user_ids, data.features, strict=True)
    write(
        folder / "users.csv", ["user_id", *data.features[0]], ([u, *f.values()] for u, f in users)
    )
    write(folder / "items.csv", ["item_id", "shared_id"], ((i.id, i.shared_id) for i in data.items))
    likes = zip(data.opinions.users, data.opinions.items, strict=True)
    rows = ((data.user_ids[user], data.items[item].id) for user, item in likes)
    write(folder / "feedback.csv", ["user_id", "item_id"], rows)
    write(folder / "facts.csv", ["head", "relation", "tail"], data.facts)


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    write_member(folder / "large", invented_member(1, users=1000))
    write_member(folder / "small", invented_member(2, users=24))
    return folder


def audited(folder, monkeypatch):
    monkeypatch.setattr(audit, "TRIALS", 2)
    out = StringIO()
    with suppress(CommandError):
        call_command("audit", folder, "--json", stdout=out)
    sections = json.loads(out.getvalue())["sections"]
    return {finding["name"]: finding for section in sections for finding in section["findings"]}


def test_the_strongest_test_of_membership_stays_within_the_bound(members, monkeypatch):
    found = audited(members, monkeypatch)

    assert set(found) == {f"membership_large{kind}" for kind in KINDS}
    assert {finding["verdict"] for finding in found.values()} == {"pass"}
    # An attack that fell far short of the bound would prove nothing by passing.
    assert found["membership_large"]["baseline"] > 0.99
    assert 0.7 < found["membership_large"]["ours"] < 0.8


def test_the_audit_fails_without_noise(members, monkeypatch):
    monkeypatch.setattr("ppsr.federation.privacy.exact_noise", lambda source: no_noise)

    assert {finding["verdict"] for finding in audited(members, monkeypatch).values()} == {"fail"}


def test_the_audit_fails_if_later_rounds_count_people_again(members, monkeypatch):
    monkeypatch.setattr("ppsr.federation.extraction.uncounted", lambda own, counted: own)

    found = audited(members, monkeypatch)

    assert found["membership_large"]["verdict"] == "pass"
    assert found["membership_large_later"]["verdict"] == "fail"


def test_evaluate_compares_alone_with_fused(database, members, tmp_path, monkeypatch, settings):
    settings.PPSR_CATALOGUE_RELATIONS = ["has genre"]
    monkeypatch.setattr(evaluation, "CHANGES", {})
    options = ["--features=age,sex", "--ablations", "--users=60", "--out", tmp_path]

    call_command("evaluate", members, *options, stdout=StringIO())

    sections = json.loads((tmp_path / "report.json").read_text())["sections"]
    by_member, by_source, novelty, variants = (
        next(iter(section["tables"].values())) for section in sections
    )
    cold = {row["Member"]: row for row in by_member if row["Likes known"] == 0}
    # The large member's own users already tell it what each feature likes.
    assert cold["large"]["Gain"]["mean"] > -0.02
    assert cold["small"]["Gain"]["mean"] > 0.05
    assert all(0 < row["Discovery"]["mean"] < row["Diversity"]["mean"] < 1 for row in novelty)
    precision = {row["Variant"]: row["Precision"]["mean"] for row in variants}
    assert by_source[0]["mukgcn"]["mean"] > precision["Knowing no feature"] + 0.05
    assert precision["Knowing only age"] > precision["Knowing only sex"] + 0.05
    assert precision["Without facts"] > precision["Knowing no feature"]


@pytest.mark.parametrize("command", ["audit", "evaluate"])
def test_a_column_that_no_member_has_is_named(members, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(CommandError, match="the column 'gender'"):
        call_command(command, members, "--features=age,gender")
