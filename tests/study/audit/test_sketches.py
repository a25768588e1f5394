"""Each test takes one protection out of the sketch exchange, and the audit has to notice."""

import json
from dataclasses import replace
from functools import cache
from itertools import cycle

import numpy as np
import pytest

from ppsr.exchange import groups, proofs, row_proofs, shares, sketches
from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.commitments import generate_bases
from ppsr.exchange.epoch import EpochConfig
from ppsr.exchange.paillier import PublicKey, generate_key
from ppsr_tools.study.audit import cheating_provider, year
from ppsr_tools.study.audit import sketches as audited
from ppsr_tools.study.audit.exchange import audit_exchange
from ppsr_tools.study.audit.report import Verdict, as_document
from ppsr_tools.study.audit.simulation import Effort, Settings

one_key, one_set_of_bases = cache(generate_key), cache(generate_bases)
another_key = cache(generate_key)


ATTACKS_ON_ONE_EPOCH = {"answered_with_row", "poisoned_list", "shrunk_panel"}


@pytest.fixture(autouse=True)
def cheap(monkeypatch):
    monkeypatch.setattr(audited, "generate_key", one_key)
    monkeypatch.setattr(audited, "generate_bases", one_set_of_bases)
    monkeypatch.setattr(audited, "_ENCRYPTED_ROWS", 4)
    keys = cycle([one_key(), another_key()])
    monkeypatch.setattr(cheating_provider, "generate_key", lambda: next(keys))


def audit(parties, targets=60, victims=10, epochs=2, **settings):
    effort = Effort(targets, sampled_targets=5, victims=victims, epochs=epochs)
    sections = audit_exchange(
        parties, Settings(EpochConfig(), BlindingConfig(), **settings), effort, seed=0
    )
    json.dumps(as_document(sections), allow_nan=False)
    return {finding.name: finding for section in sections for finding in section.findings}


def named(findings, verdict=Verdict.FAIL):
    return {name for name, finding in findings.items() if finding.verdict is verdict}


@pytest.mark.slow
def test_the_defaults_pass_and_the_cheats_would_win_without_their_defences(town, monkeypatch):
    monkeypatch.setattr(year, "MOST_USERS", 400)
    found = audit(town, targets=200, victims=40, epochs=52)
    assert not named(found)
    assert not named(found, Verdict.TOO_SMALL)
    assert found["neighbours"].ours > 2 * 20 / 2000
    assert found["aimed_rows"].baseline == 1
    assert found["aimed_rows"].ours == pytest.approx(0.921, abs=0.001)
    others = {"kept_row", "averaged_epochs", "poisoned_influence", "lone_like"}
    for name in ATTACKS_ON_ONE_EPOCH | others:
        assert found[name].baseline > found[name].at_most, name


@pytest.mark.slow
def test_less_noise_fails(village):
    assert {"noise", "aimed_rows"} <= named(audit(village, mu=3))


def test_the_same_noise_for_every_sketch_fails(village, monkeypatch):
    monkeypatch.setattr(sketches, "draw_sketch_noise", lambda *_: list(range(0, 320_000, 10_000)))
    assert "noise" in named(audit(village))


def test_a_verifier_that_lets_a_long_row_through_fails(village, monkeypatch):
    monkeypatch.setattr(
        row_proofs,
        "require",
        lambda check, holds, words: proofs.require(check, holds or check == "R5", words),
    )
    assert named(audit(village)) == {"oversized_rows"}


def test_sums_that_are_not_rerandomised_fail(village, monkeypatch):
    monkeypatch.setattr(PublicKey, "encrypt", lambda key, plaintext: 1 + plaintext * key.modulus)
    assert named(audit(village)) == {"rerandomised"}


def test_wrong_sums_fail(village, monkeypatch):
    def with_less_weight(key, rows, weights, noise):
        return sketches.sum_rows(key, rows, weights - 1, noise)

    monkeypatch.setattr(audited, "sum_rows", with_less_weight)
    assert named(audit(village)) == {"encrypted_matches_clear"}


@pytest.mark.slow
def test_one_key_for_every_epoch_fails(village, monkeypatch):
    monkeypatch.setattr(cheating_provider, "generate_key", one_key)
    assert named(audit(village, victims=40)) == {"kept_row"}


def test_small_groups_fail(village, monkeypatch):
    for name, size in (("SMALLEST_GROUP", 10), ("USUAL_GROUP", 10), ("LARGEST_GROUP", 19)):
        monkeypatch.setattr(groups, name, size)
    assert "smallest_group" in named(audit(village))


@pytest.mark.slow
def test_rows_and_decoders_from_peoples_own_likes_fail(suburb, monkeypatch):
    count = shares.GroupShares.count

    def count_each_alone(groups, likes, fewest_likers=1):
        return count(replace(groups, numbers=np.arange(len(groups.users))), likes, 1)

    monkeypatch.setattr(shares.GroupShares, "count", count_each_alone)
    assert named(audit(suburb, victims=30)) >= ATTACKS_ON_ONE_EPOCH | {"lone_like"}


def test_counting_a_like_that_fewer_than_three_share_fails(suburb, monkeypatch):
    monkeypatch.setattr(shares.GroupShares.count.__func__, "__defaults__", (1,))
    assert named(audit(suburb)) == {"poisoned_influence", "lone_like"}


@pytest.mark.slow
def test_new_groups_in_every_epoch_fail(suburb, monkeypatch):
    seeds = iter(range(1000))

    def afresh(earlier, likes, seed):
        return groups.regroup(groups.NO_GROUPS, likes, next(seeds))

    monkeypatch.setattr(shares, "regroup", afresh)
    assert named(audit(suburb, victims=40, epochs=52)) == {"averaged_epochs"}
