"""Each party is sent what an honest one never would, and refuses or comes to no harm."""

import base64
import json
import uuid

import msgspec
import pytest

from osn_provider import models as provider
from osn_provider import partners
from ppsr.exchange import identity, messages
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr_party.privacy import keyring
from recommender.exchange.models import Epoch
from tests.api import Api

STEPS = {
    "notices": messages.Notices,
    "epochs": messages.Offer,
    "key": messages.KeyProof,
    "sketches": messages.Targets,
    "chunks": messages.Members,
    "activation": messages.Activation,
    "exchanges": messages.Open,
    "ranking": messages.Slots,
}


def changed(body, **fields):
    return json.dumps(json.loads(body) | msgspec.to_builtins(fields)).encode()


def route(call):
    return call.path.removeprefix("/exchange/v1/")


def refusal(response):
    return response.status_code, response.json()["code"]


def opened(world):
    """A new exchange's ranking route, and the provider's key."""
    path = f"exchanges/{uuid.uuid4()}"
    message = messages.Open(version=2, epoch=Epoch.objects.get().reference, social_id="s:new-folk")
    weights = messages.decode(messages.Weights, world.put(path, message).content)
    return f"{path}/ranking", PublicKey.from_bytes(weights.key.modulus)


@pytest.mark.slow
def test_the_provider_refuses_malformed_messages_at_every_step(either):
    world = either
    world.exchange("new-jazz")
    for step, call in {call.step: call for call in world.wire.calls}.items():
        kind = STEPS[step]
        for body in (
            call.body[:-2],
            b"",
            b"[" * 3000,
            b'{"version": 2, "\xff\x00": 1}',
            changed(call.body, version=1),
            changed(call.body, surplus=1),
        ):
            assert refusal(world.put(route(call), body)) == (400, "bad_message"), (step, body)
        assert refusal(world.put(route(call), call.body + b" " * kind.LIMIT)) == (413, "too_large")
        assert world.put(route(call), call.body, Api.with_key().key).status_code == 401


def test_the_provider_refuses_values_out_of_range(either):
    either.exchange("new-jazz")
    target = {"exchange": uuid.uuid4(), "social_id": "s:new-jazz"}
    for step, fields in [
        ("epochs", {"panel_size": 0}),
        ("epochs", {"method": "plain"}),
        ("epochs", {"modulus": (2**1023 + 1).to_bytes(128)}),
        ("epochs", {"modulus": (2**2047).to_bytes(256)}),
        ("chunks", {"social_ids": ["s:jazz-0"]}),
        ("chunks", {"rows": b"\1" * 512}),
        ("chunks", {"rows": bytes(48 * 512)}),
        ("exchanges", {"social_id": "a\0b"}),
        ("sketches", {"targets": []}),
        ("sketches", {"targets": [target] * 2}),
        ("sketches", {"targets": [target | {"exchange": uuid.uuid4()} for _ in range(51)]}),
        ("sketches", {"targets": [target | {"social_id": "a\0b"}]}),
        ("ranking", {"count": 0}),
        ("notices", {"departed": [[uuid.uuid4(), -1]]}),
    ]:
        for call in either.wire.of(step)[:1]:
            response = either.put(route(call), changed(call.body, **fields))
            assert refusal(response) == (400, "bad_message"), fields
    chunk = either.wire.of("chunks")[0]
    assert either.put(route(chunk) + "7", chunk.body).status_code == 400


def test_replaying_every_message_changes_nothing(either):
    either.exchange("new-jazz")

    def stored():
        models = (provider.Epoch, provider.Member, provider.Exchange, provider.Charge)
        return [list(model.objects.order_by("pk").values()) for model in models]

    before = stored()
    for call in list(either.wire.calls):
        response = either.put(route(call), call.body)
        if call.step == "exchanges":
            assert refusal(response) == (409, "out_of_order")
        else:
            assert response.content == call.response.content
    assert stored() == before
    (call,) = either.wire.asking()
    other_target = either.put(route(call), call.body.replace(b"new-jazz", b"new-folk"))
    if call.step == "exchanges":
        assert refusal(other_target) == (409, "changed")
    else:
        assert other_target.json()["answers"][0]["code"] == "changed"


def test_one_partner_cannot_use_or_see_anothers_epoch_exchange_or_ids(either):
    world = either
    world.exchange("new-jazz")
    epoch = Epoch.objects.get().reference
    rival = partners.add(name="rival").partition(":")[0]
    for step, code in {
        "key": "unknown_epoch",
        "chunks": "unknown_epoch",
        "activation": "unknown_epoch",
        "exchanges": "not_linked",
        "ranking": "unknown_exchange",
    }.items():
        for call in world.wire.of(step):
            assert refusal(world.put(route(call), call.body, rival)) == (404, code)
    for call in world.wire.of("sketches"):
        assert world.put("sketches", call.body, rival).json()["answers"][0]["code"] == "not_linked"

    provider.Link.objects.filter(social_id="s:new-jazz").delete()
    notices = messages.Notices(version=2, epochs=[], departed=[(epoch, 0)], dropped=[], unlinked=[])
    assert world.put("notices", notices, rival).json()["exchanges"] == []
    assert provider.Member.objects.count() == 48


def test_repeating_a_member_does_not_make_a_panel_large_enough(direct):
    path = f"epochs/{uuid.uuid4()}"
    direct.put(path, direct.wire.of("epochs")[0].body)
    activation = messages.Activation(version=2)
    assert refusal(direct.put(f"{path}/activation", activation)) == (409, "incomplete")
    members = messages.Members(version=2, social_ids=["s:jazz-0"] * 48, rows=b"")
    assert direct.put(f"{path}/chunks/0", members).status_code == 204
    assert refusal(direct.put(f"{path}/activation", activation)) == (422, "panel_too_small")


def test_numbers_that_are_no_ciphertexts_are_refused_before_decryption(direct):
    for number in (lambda key: 0, lambda key: key.modulus, lambda key: key.square + 1):
        path, key = opened(direct)
        slots = messages.Slots(version=2, count=16, ciphertexts=int(number(key)).to_bytes(512))
        assert refusal(direct.put(path, slots)) == (422, "bad_message")


def test_only_the_ranking_depends_on_what_is_decrypted(direct, spare_keys):
    stranger = PrivateKey.from_bytes(spare_keys(2)).public
    replies = []
    for encrypt in (
        lambda key: key.encrypt(0),
        lambda key: key.encrypt(key.modulus - 1),
        lambda key: key.encrypt(2**2040),
        lambda key: stranger.encrypt(5) % key.square,
    ):
        path, key = opened(direct)
        slots = messages.Slots(
            version=2, count=16, ciphertexts=key.encode_ciphertexts([encrypt(key)])
        )
        response = direct.put(path, slots)
        reply = response.json()
        replies.append((response.status_code, len(set(reply.pop("positions"))), reply))
    assert replies == [(200, 3, {"version": 2, "keep_days": 92})] * 4


def answering(step, rewrite):
    def meddle(name, body, deliver):
        status, content = deliver()
        return status, rewrite(content) if name == step else content

    return meddle


def with_key(modulus, signer=None):
    def rewrite(body):
        return changed(body, key=identity.certify(signer or keyring.open_identity(), modulus))

    return rewrite


@pytest.mark.slow
def test_the_recommender_refuses_a_bad_second_step_and_sends_no_slots(direct, spare_keys):
    direct.limit(exchanges_per_target=100)
    stranger = PrivateKey.from_bytes(spare_keys(2)).public.to_bytes()

    def ciphertexts(rewrite):
        return lambda body: changed(
            body, ciphertexts=rewrite(base64.b64decode(json.loads(body)["ciphertexts"]))
        )

    for rewrite, words in [
        (lambda body: body[:-9], "Not a valid"),
        (lambda body: body + b" " * 10**6, "is over"),
        (lambda body: changed(body, version=1), "Not a valid"),
        (ciphertexts(lambda data: data[512:]), "Expected"),
        (ciphertexts(lambda data: bytes(512) + data[512:]), "out of range"),
        (with_key((2**2046 + 1).to_bytes(256)), "2048 to 4096 bits"),
        (with_key(stranger, identity.Ed25519PrivateKey.generate()), "pinned"),
        (
            lambda body: changed(body, key=json.loads(body)["key"] | {"modulus": stranger}),
            "wrong signature",
        ),
    ]:
        direct.wire.meddle = answering("exchanges", rewrite)
        exchange = direct.exchange("new-jazz")
        assert (exchange.items, exchange.refusal) == (None, "bad_reply")
        assert words in exchange.job.error
    assert not direct.wire.of("ranking")


def test_ciphertexts_under_another_key_give_the_recommender_only_a_useless_list(direct, spare_keys):
    stranger = PrivateKey.from_bytes(spare_keys(2)).public

    def rewrite(body):
        key = PublicKey.from_bytes(messages.decode(messages.Weights, body).key.modulus)
        wrong = [stranger.encrypt(1) % key.square] * 48
        return changed(body, ciphertexts=key.encode_ciphertexts(wrong))

    direct.wire.meddle = answering("exchanges", rewrite)
    exchange = direct.exchange("new-jazz")
    assert exchange.job.state == "done"
    assert set(exchange.items) <= set(Epoch.objects.get().candidates)


@pytest.mark.slow
def test_the_recommender_stores_no_list_from_a_bad_ranking(direct):
    direct.limit(exchanges_per_target=100)
    for fields in (
        {"positions": [16]},
        {"positions": [-1]},
        {"positions": [1, 1]},
        {"keep_days": 10**9},
        {"values": [3]},
    ):
        direct.wire.meddle = answering("ranking", lambda body, f=fields: changed(body, **f))
        exchange = direct.exchange("new-jazz")
        assert (exchange.items, exchange.slots, exchange.refusal) == (None, None, "bad_reply")


@pytest.mark.parametrize("fields", [{"bases": None}, {"chunk_size": 0}])
def test_the_recommender_sends_no_panel_on_terms_that_it_did_not_offer(unstarted, fields):
    unstarted.wire.meddle = answering("epochs", lambda body: changed(body, **fields))
    unstarted.freeze()
    unstarted.settle()
    assert Epoch.objects.get().state == "refused"
    assert not unstarted.wire.of("chunks")
