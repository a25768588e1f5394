"""Each test takes one protection out of the direct method, and the audit has to notice."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ppsr.exchange import blinding, in_the_clear, recommender_side
from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.epoch import EpochConfig
from ppsr.exchange.paillier import PublicKey, generate_key
from ppsr.exchange.terms import Method
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr_tools.study.audit import encrypted
from ppsr_tools.study.audit.exchange import audit_exchange
from ppsr_tools.study.audit.report import AuditError, Verdict, as_document
from ppsr_tools.study.audit.simulation import Effort, Settings

SETTINGS = Settings(EpochConfig(candidates=256), BlindingConfig(slots=256))
FEW_SLOTS = Settings(EpochConfig(candidates=64), BlindingConfig(slots=64))
THOROUGH = Effort(200, 10, plantings=20, plantings_for_every_target=1, encrypted_exchanges=1)
QUICK = Effort(40, 2, plantings=1, plantings_for_every_target=1, encrypted_exchanges=1)

one_key = cache(generate_key)


@pytest.fixture(autouse=True)
def cheap_encryption(monkeypatch):
    monkeypatch.setattr(encrypted, "generate_key", one_key)
    monkeypatch.setattr(encrypted, "MOST_BYSTANDERS", 10)


def audit(parties, settings=FEW_SLOTS, effort=QUICK):
    sections = audit_exchange(parties, replace(settings, method=Method.DIRECT), effort, seed=0)
    # Whatever the data, the report must be plain, finite JSON.
    json.dumps(as_document(sections), allow_nan=False)
    return {finding.name: finding for section in sections for finding in section.findings}


def named(findings, verdict=Verdict.FAIL):
    return {name for name, finding in findings.items() if finding.verdict is verdict}


@pytest.mark.slow
def test_the_product_passes_where_the_papers_protocol_gives_everything_away(town):
    found = audit(town, SETTINGS, THOROUGH)
    assert not named(found)
    assert not named(found, Verdict.TOO_SMALL)

    assert found["items_tied"].baseline > 500
    assert found["items_tied"].ours == 0
    assert found["similarity_order"].baseline > 0.9
    assert found["likes_knowing_others"].baseline > 0.99
    assert found["likes_without_noise"].ours > 0.95
    assert found["friends"].baseline > 0.8
    assert found["friends_long_list"].ours > found["friends"].ours
    assert found["neighbours"].ours > 5 * 20 / 2000


def test_without_noise_the_planted_likes_are_found(town, monkeypatch):
    monkeypatch.setattr(blinding, "draw_noise", lambda count, scale, source: [0] * count)
    found = audit(town, effort=replace(QUICK, targets=100))
    assert {"noise", "likes_knowing_others"} <= named(found)
    assert found["likes_knowing_others"].ours > 0.9


def test_with_the_whole_ranking_friends_are_named(town):
    found = audit(town, replace(SETTINGS, list_length=256), replace(QUICK, targets=110))
    assert {"list_length", "friends"} <= named(found)


def test_a_small_panel_has_its_protections_judged_but_not_its_leaks(village):
    found = audit(village)
    assert not named(found)
    assert named(found, Verdict.TOO_SMALL) == {
        "likes_knowing_none",
        "likes_knowing_others",
        "friends",
    }


def test_graded_preferences_and_dummy_slots_pass(village):
    settings = Settings(EpochConfig(candidates=30), BlindingConfig(largest_preference=3, slots=64))
    assert not named(audit(village, settings))


def test_a_large_epsilon_fails(village):
    weak = replace(FEW_SLOTS, blinding=BlindingConfig(epsilon=4, slots=64))
    assert named(audit(village, weak)) == {"noise"}


def test_one_mask_for_all_slots_is_no_noise(village, monkeypatch):
    def one_mask(count, scale, source):
        return [source.randrange(-100, 100)] * count

    monkeypatch.setattr(blinding, "draw_noise", one_mask)
    assert "noise" in named(audit(village))


def test_without_the_shuffle_it_fails(village, monkeypatch):
    def in_order(*arguments):
        drawn = blinding.draw_blinding(*arguments)
        return replace(drawn, shuffle=sorted(drawn.shuffle))

    monkeypatch.setattr(in_the_clear, "draw_blinding", in_order)
    assert named(audit(village)) == {"shuffle"}


@pytest.mark.parametrize("left_out", [{"shuffle": list(range(64))}, {"noise": [0] * 64}])
def test_a_server_that_blinds_less_than_the_study_fails(village, monkeypatch, left_out):
    def partly(*arguments):
        return replace(blinding.draw_blinding(*arguments), **left_out)

    monkeypatch.setattr(recommender_side, "draw_blinding", partly)
    assert named(audit(village)) == {"encrypted_matches_clear"}


def test_wrong_sums_under_encryption_fail(village, monkeypatch):
    def off_by_one(key, *arguments):
        first, *rest = recommender_side.sum_degrees(key, *arguments)
        return [key.add(first, key.encrypt(1)), *rest]

    monkeypatch.setattr(encrypted, "sum_degrees", off_by_one)
    assert named(audit(village)) == {"encrypted_matches_clear"}


@pytest.mark.parametrize("random_factor", [1, 12345])
def test_without_fresh_rerandomisation_it_fails(village, monkeypatch, random_factor):
    def encrypt(key, plaintext):
        factor = pow(random_factor, key.modulus, key.square)
        return (1 + plaintext * key.modulus) * factor % key.square

    monkeypatch.setattr(PublicKey, "encrypt", encrypt)
    assert named(audit(village)) == {"rerandomised"}


def test_one_ciphertext_for_equal_weights_fails(village, monkeypatch):
    def encrypt_weights(key, weights):
        return key.public.encode_ciphertexts(map(cache(key.public.encrypt), weights))

    monkeypatch.setattr(encrypted, "encrypt_weights", encrypt_weights)
    assert named(audit(village)) == {"weights_randomised"}


def test_items_that_one_member_likes_fail(village):
    settings = Settings(EpochConfig(candidates=320, min_likes=1), BlindingConfig(slots=320))
    assert named(audit(village, settings)) == {"fewest_likes"}


def test_one_candidate_and_no_social_data_still_give_a_report(village):
    nothing = np.empty((0, 2), dtype=int)
    strangers = SocialGraph(SocialData(60, nothing, [], *[nothing] * 3), SimilarityConfig())
    parties = replace(village, graph=strangers, links=dict(list(village.links.items())[:10]))
    found = audit(parties, Settings(EpochConfig(candidates=1), BlindingConfig(slots=1)))
    assert not named(found)
    assert {"noise", "shuffle"} <= named(found, Verdict.TOO_SMALL)
    assert found["friends"].ours is None


def test_the_same_seed_gives_the_same_report(village):
    assert audit(village) == audit(village)


def test_data_that_allows_no_exchange_is_refused(village):
    with pytest.raises(AuditError, match="2 users have both feedback and a social_id"):
        audit(replace(village, links={"s0": 0, "s1": 1}))
    with pytest.raises(AuditError, match="no item is liked by 61"):
        audit(village, replace(FEW_SLOTS, epoch=EpochConfig(64, min_likes=61)))
