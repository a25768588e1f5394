"""Each test takes one protection out of the sketch exchange, and the audit has to notice."""

import json
from functools import cache

import pytest

from ppsr.exchange import proofs, row_proofs, sketches
from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.commitments import generate_bases
from ppsr.exchange.epoch import EpochConfig
from ppsr.exchange.paillier import PublicKey, generate_key
from ppsr_tools.study.audit import cheats
from ppsr_tools.study.audit import sketches as audited
from ppsr_tools.study.audit.exchange import audit_exchange
from ppsr_tools.study.audit.report import Verdict, as_document
from ppsr_tools.study.audit.simulation import Effort, Settings

one_key, one_set_of_bases = cache(generate_key), cache(generate_bases)


@pytest.fixture(autouse=True)
def cheap(monkeypatch):
    monkeypatch.setattr(audited, "generate_key", one_key)
    monkeypatch.setattr(audited, "generate_bases", one_set_of_bases)
    monkeypatch.setattr(audited, "_ENCRYPTED_ROWS", 4)


def audit(parties, targets=60, **settings):
    effort = Effort(targets, sampled_targets=5, poisonings=3)
    sections = audit_exchange(
        parties, Settings(EpochConfig(), BlindingConfig(), **settings), effort, seed=0
    )
    json.dumps(as_document(sections), allow_nan=False)
    return {finding.name: finding for section in sections for finding in section.findings}


def named(findings, verdict=Verdict.FAIL):
    return {name for name, finding in findings.items() if finding.verdict is verdict}


@pytest.mark.slow
def test_the_defaults_pass_and_the_cheats_would_win_without_their_defences(town):
    found = audit(town, targets=200)
    assert not named(found)
    assert not named(found, Verdict.TOO_SMALL)
    assert found["neighbours"].ours > 2 * 20 / 2000
    assert found["aimed_rows"].baseline == 1
    assert found["aimed_rows"].ours == pytest.approx(0.921, abs=0.001)
    assert found["poisoned_influence"].baseline > 0.05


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


def test_a_decoder_without_its_cap_fails(village, monkeypatch):
    monkeypatch.setattr(cheats, "LARGEST_LEVERAGE", 1)
    assert named(audit(village)) == {"poisoned_influence"}
