"""Pairing, and the keys at rest and through rotation."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db.models.functions import Now

from osn_provider import models as provider
from osn_provider import partners
from ppsr.exchange import commitments, paillier
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from recommender.exchange import budget, epochs, pairing
from recommender.exchange.models import Epoch, Exchange, Provider


def prune_later():
    Key.objects.update(created_at=Now() - timedelta(days=1))
    keyring.prune()


@pytest.mark.parametrize(
    "url",
    [
        "http://social.example",
        "http://127.0.0.1.example",
        "ftp://127.0.0.1",
        "https://a:b@c.example",
    ],
)
def test_pairing_refuses_an_unsafe_address_without_calling_it(unstarted, url):
    calls = len(unstarted.wire.calls)
    with pytest.raises(ValidationError):
        pairing.pair(url=url, credential=partners.add(name="shop"))
    assert len(unstarted.wire.calls) == calls


def test_pairing_checks_the_secret_and_the_fingerprint_first(unstarted):
    before = Provider.objects.values().get()
    secret, fingerprint = partners.add(name="shop").split(":")
    for credential, words in [
        (secret, "not a credential"),
        (f"{unstarted.secret}:{fingerprint}", "revoked"),
        (f"{secret}:{'0' * 64}", "fingerprint"),
    ]:
        with pytest.raises(ValidationError, match=words):
            pairing.pair(url="http://127.0.0.1:1", credential=credential)
    assert Provider.objects.values().get() == before


def test_another_identity_is_sent_no_id_until_it_is_paired_with(world):
    world.exchange("new-folk")
    keyring.rotate(Key.Purpose.IDENTITY)
    world.wire.calls.clear()
    assert "pinned" in world.exchange("new-jazz").job.error
    assert {call.step for call in world.wire.calls} == {"notices"}
    pairing.pair(url="https://social.example", credential=partners.add(name="shop"), lists="keep")
    assert Exchange.objects.get().items
    assert world.tastes("new-jazz") == {"jazz"}


def test_keys_and_the_credential_open_only_with_the_secret(either, settings):
    world = either
    world.exchange("new-jazz")
    for key in Key.objects.filter(purpose__in=["rows", "weights"]):
        assert keyring.open_paillier(key.fingerprint).to_bytes()[:16] not in bytes(key.sealed)
    assert world.secret.encode() not in bytes(Provider.objects.get().sealed_secret)
    settings.PPSR_KEY_SECRET = "another"
    assert "PPSR_KEY_SECRET" in world.exchange("new-folk").job.error


def test_rotating_the_providers_key_loses_no_running_exchange(direct):
    def rotate_half_way(step, body, deliver):
        if step == "ranking" and not direct.wire.of(step):
            keyring.rotate(Key.Purpose.WEIGHTS)
            prune_later()
        return deliver()

    direct.wire.meddle = rotate_half_way
    assert direct.tastes("new-jazz") == {"jazz"}
    assert direct.tastes("new-folk") == {"folk"}
    first, second = (call.response.json()["key"] for call in direct.wire.of("exchanges"))
    assert first["modulus"] != second["modulus"]
    prune_later()
    assert Key.objects.filter(purpose="weights").count() == 1


@pytest.mark.slow
def test_each_epoch_has_a_key_of_its_own_which_goes_when_the_epoch_has(world):
    old = Epoch.objects.get().key
    world.freeze()
    prune_later()
    assert Key.objects.filter(purpose="rows").count() == 2
    assert world.tastes("new-folk") == {"folk"}
    prune_later()
    assert Epoch.objects.get().key == Key.objects.get(purpose="rows") != old
    Epoch.objects.all().delete()
    prune_later()
    assert not Key.objects.filter(purpose="rows").exists()


def test_rotate_key_fails_if_no_epoch_can_bring_a_new_key(database):
    with pytest.raises(CommandError, match="No provider is paired"):
        call_command("rotate_key")


@pytest.mark.slow
def test_a_larger_key_is_a_setting(unstarted, settings, monkeypatch):
    unstarted.choose("direct")
    unstarted.freeze()
    monkeypatch.setattr(keyring, "generate_key", paillier.generate_key)
    settings.PPSR_KEY_BITS = 3072
    keyring.rotate(Key.Purpose.WEIGHTS)
    assert len(keyring.current(Key.Purpose.WEIGHTS).public) == 384
    assert unstarted.tastes("new-jazz") == {"jazz"}


@pytest.mark.slow
def test_new_bases_and_a_key_of_another_size_serve_from_the_next_epoch(
    world, settings, monkeypatch
):
    monkeypatch.setattr(keyring, "generate_bases", commitments.generate_bases)
    monkeypatch.setattr(keyring, "generate_key", paillier.generate_key)
    bases = keyring.rotate(Key.Purpose.BASES)
    prune_later()
    assert world.tastes("new-jazz") == {"jazz"}
    settings.PPSR_KEY_BITS = 2304
    epochs.renew()
    world.work("batch")
    assert world.tastes("new-folk") == {"folk"}
    world.settle()
    prune_later()
    assert provider.Epoch.objects.get().bases == Key.objects.get(purpose="bases") == bases
    assert world.tastes("new-jazz") == {"jazz"}


def test_unpairing_keeps_the_limits_and_the_days_spending(direct):
    Provider.objects.update(daily_epsilon=2)
    direct.exchange("new-jazz")
    pairing.unpair()
    assert pairing.current() is None
    again = pairing.pair(url="https://social.example", credential=partners.add(name="shop"))
    assert (again.daily_epsilon, budget.spent_today(again)) == (2, 1.5)
    assert "has been spent" in direct.exchange("new-folk").refusal_detail
