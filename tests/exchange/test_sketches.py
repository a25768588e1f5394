"""The sketch exchange between both parties: its traffic, budgets, retries and proofs."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import msgspec
import numpy as np
import pytest
from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from osn_provider import consent, network, retention
from osn_provider import models as provider
from osn_provider.exchange import budgets, panels, sketches
from ppsr.exchange import identity, messages, row_proofs
from ppsr.exchange.paillier import PublicKey
from ppsr_party.privacy import keyring
from ppsr_party.records import revisions
from ppsr_party.records.store import write_records
from recommender import tables
from recommender.exchange import decoders, epochs, groups, social_lists, upload
from recommender.exchange.models import Epoch, Exchange, Member, Provider
from recommender.models import Feedback, Item, User
from recommender.selectors import read_opinions
from tests.exchange.test_bad_messages import answering, changed, refusal, route
from workers.models import Priority


def ask_everyone(world):
    Exchange.objects.all().delete()
    social_lists.request(User.objects.all(), Priority.BACKLOG)
    world.settle()


def with_answers(change):
    def rewrite(body):
        reply = messages.decode(messages.Sketches, body)
        return msgspec.structs.replace(reply, answers=change(reply.answers)).encode()

    return answering("sketches", rewrite)


def with_sums(**fields):
    return with_answers(lambda answers: [msgspec.structs.replace(a, **fields) for a in answers])


def with_implausible_sums(answers):
    """Under the key of the epoch that serves by then. An older one's may be out of its range."""
    key = PublicKey.from_bytes(epochs.serving().key.public)
    ciphertext = key.encode_ciphertexts([key.encrypt(2**2000)])
    return [msgspec.structs.replace(answer, ciphertext=ciphertext) for answer in answers]


@pytest.mark.slow
def test_traffic_is_the_same_whatever_the_likes_the_weights_and_the_sketches(world):
    world.limit(exchanges_per_target=100)

    def traffic():
        world.wire.calls.clear()
        world.freeze()
        world.settle()
        ask_everyone(world)
        social_lists.request(User.objects.all(), Priority.USER_WAITING, insist=True)
        world.settle()
        calls = world.wire.calls
        return [
            (c.step, len(c.body), c.response.status_code, len(c.response.content)) for c in calls
        ]

    # There must be groups, but no linked user need be in one.
    likers = [{"user_id": f"unlinked-{n}", "item_id": "jazz-album-0"} for n in range(40)]
    write_records(tables.FEEDBACK, likers)
    usual = traffic()
    assert {step for step, *_ in usual} == {
        "notices",
        "epochs",
        "key",
        "chunks",
        "activation",
        "sketches",
    }
    Feedback.objects.filter(user__external_id__startswith="jazz").update(type="dislike")
    assert traffic() == usual
    Feedback.objects.exclude(user__social_id="").update(type="dislike")
    assert traffic() == usual
    provider.Follow.objects.all().delete()
    revisions.advance("social")
    assert traffic() == usual
    world.wire.meddle = with_answers(with_implausible_sums)
    assert traffic() == usual
    assert list(Exchange.objects.values_list("sketch", "items", "refusal")) == [([], [], "")] * 50


@pytest.mark.slow
def test_a_backlog_goes_many_targets_to_a_message_and_each_gets_fresh_noise(world):
    world.limit(mu=1)
    provider.Link.objects.filter(social_id="s:new-folk").delete()
    ask_everyone(world)
    assert len(world.wire.of("sketches")) == 1
    assert Exchange.objects.get(items=None).refusal == "not_linked"
    assert provider.Charge.objects.count() == 49
    # Two genres leave the last thirty axes of every row empty.
    stored = Exchange.objects.exclude(sketch=None).values_list("sketch", flat=True)
    noise = np.array(list(stored))[:, 2:]
    assert not np.array(list(Member.objects.values_list("row", flat=True)))[:, 2:].any()
    assert len(np.unique(noise, axis=0)) == 49
    assert noise.std() == pytest.approx(3840, rel=0.12)


def test_the_noise_is_drawn_before_the_request_that_uses_it(world, monkeypatch):
    world.exchange("new-jazz")
    monkeypatch.setattr(sketches, "draw_sketch_noise", None)
    assert world.tastes("new-folk") == {"folk"}


@pytest.mark.parametrize("handled", [False, True], ids=["request lost", "reply lost"])
def test_a_lost_call_is_repeated_and_charged_once(world, handled):
    def lose_once(step, body, deliver):
        if step == "sketches":
            world.wire.meddle = None
            if handled:
                deliver()
            raise httpx.ReadError("lost")
        return deliver()

    world.wire.meddle = lose_once
    assert world.tastes("new-jazz") == {"jazz"}
    assert len({call.response.content for call in world.wire.of("sketches")}) == 1
    assert provider.Charge.objects.count() == 1


def test_a_member_who_leaves_in_mid_exchange_causes_no_error(world, monkeypatch):
    rows_at = panels.rows_at

    def withdraw():
        consent.withdraw(provider.Link.objects.filter(social_id="s:jazz-3"))
        connection.close()

    def withdraw_first(*arguments):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(withdraw).result()
        return rows_at(*arguments)

    monkeypatch.setattr(panels, "rows_at", withdraw_first)
    assert world.tastes("new-jazz") == {"jazz"}
    assert provider.Member.objects.count() == 47


def test_by_default_a_target_has_four_sketches_a_year_and_each_is_kept_92_days(world):
    fresh = provider.Partner()
    world.limit(mu=fresh.mu, target_budget=fresh.target_budget)
    for _ in range(4):
        assert (world.exchange("new-jazz").expires_at - timezone.now()).days == 91
    oldest = provider.Charge.objects.earliest("created_at")
    refused = world.exchange("new-jazz")
    assert refused.refusal == "target_budget"
    assert f"after {oldest.created_at + timedelta(days=365):%Y-%m-%d}" in refused.refusal_detail
    assert refused.expires_at > timezone.now() + timedelta(days=30)
    assert world.exchange("new-folk").items
    provider.Charge.objects.filter(pk=oldest.pk).update(created_at=Now() - timedelta(days=365))
    assert world.exchange("new-jazz").items


@pytest.mark.slow
def test_charges_outlive_a_withdrawal_a_new_consent_and_a_new_key(world, api):
    world.limit(target_budget=9)
    assert world.exchange("new-jazz").items
    consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
    social_id = consent.grant(partner=provider.Partner.objects.get(), account_id="a:new-jazz")
    epochs.renew()
    world.work("batch")
    world.settle()
    provider.Exchange.objects.all().delete()
    retention.prune()
    api.post("users", [{"user_id": "again", "social_id": social_id}])
    world.settle()
    assert Exchange.objects.get(user__external_id="again").refusal == "target_budget"
    consent.erase(provider.Account.objects.filter(external_id="a:new-jazz"))
    assert not provider.Charge.objects.exists()


@pytest.mark.parametrize(
    ("limits", "code"),
    [({"target_budget": 18}, "target_budget"), ({"exchanges_per_target": 2}, "target_quota")],
)
def test_naming_one_target_often_in_one_message_overruns_nothing(world, limits, code):
    world.limit(**limits)
    targets = [messages.Target(uuid.uuid4(), "s:new-jazz") for _ in range(4)]
    message = messages.Targets(version=2, epoch=Epoch.objects.get().reference, targets=targets)
    answers = world.put("sketches", message).json()["answers"]
    assert [answer.get("code") for answer in answers] == [None, None, code, code]


def test_concurrent_workers_cannot_overrun_a_budget(unstarted):
    unstarted.limit(mu=0.1, target_budget=0.03)
    partner = provider.Partner.objects.get()

    def attempt(_):
        with transaction.atomic():
            (refused,) = budgets.charge(partner, ["a:new-jazz"])
        connection.close()
        return refused is None

    with ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(attempt, range(12))) == provider.Charge.objects.count() == 3


def test_neither_method_answers_on_the_others_epoch(either):
    epoch, target = Epoch.objects.get(), messages.Target(uuid.uuid4(), "s:new-jazz")
    if epoch.method == "direct":
        asked = "sketches", messages.Targets(version=2, epoch=epoch.reference, targets=[target])
    else:
        message = messages.Open(version=2, epoch=epoch.reference, social_id=target.social_id)
        asked = f"exchanges/{target.exchange}", message
    assert refusal(either.put(*asked)) == (404, "unknown_epoch")


@pytest.mark.slow
def test_stored_sketches_outlive_a_new_epoch_and_are_decoded_again(world):
    before = world.exchange("new-jazz")
    write_records(tables.ITEMS, [{"item_id": "jazz-news"}])
    write_records(
        tables.FEEDBACK, [{"user_id": f"jazz-{n}", "item_id": "jazz-news"} for n in range(22)]
    )
    epochs.renew()
    world.work("batch")
    world.settle()
    decoders.refit(groups.update(read_opinions(Feedback.objects.all())))
    after = Exchange.objects.get()
    assert (after.sketch, provider.Charge.objects.count()) == (before.sketch, 1)
    assert set(after.items[:4]) == {
        item.pk for item in Item.objects.filter(external_id__startswith="jazz")
    }


@pytest.mark.parametrize("budget", [9, 18])
def test_a_list_without_a_readable_sketch_serves_while_one_is_asked_for_once(world, budget):
    world.limit(target_budget=budget)
    old = world.exchange("jazz-0")
    world.freeze()
    world.settle()
    Exchange.objects.update(axes=None, items=[0])
    for _ in range(2):
        social_lists.request_sketches(User.objects.all())
        assert Exchange.objects.get().items
        world.settle()
    new = Exchange.objects.get()
    assert provider.Charge.objects.count() == budget // 9
    assert (new.refusal, len(world.wire.of("sketches"))) == ("", 2)
    if budget == 9:
        assert (new.items, new.reference, new.expires_at) == ([0], old.reference, old.expires_at)
    else:
        assert (new.axes, set(new.items)) == (old.axes, set(old.items))
        assert new.sketch != old.sketch


@pytest.mark.slow
def test_one_oversized_row_has_its_whole_chunk_refused(unstarted, monkeypatch):
    def prove_rows(key, statement, start, rows):
        proved = row_proofs.prove_rows(key, statement, start, rows)
        proved[7] = row_proofs.prove_vector(key, statement, start + 7, [9999] + [0] * 35)
        return proved

    monkeypatch.setattr(upload, "prove_rows", prove_rows)
    unstarted.freeze()
    assert "Check R5" in unstarted.exchange("new-jazz").refusal_detail
    assert refusal(unstarted.wire.of("chunks")[0].response) == (422, "bad_proof")
    assert "Check R5" in provider.Epoch.objects.get().refusal
    assert not provider.Member.objects.exists()
    assert not provider.EpochStep.objects.exists()


def test_no_row_is_taken_under_a_key_without_proof_or_from_another_epoch(world):
    offer, proof, chunk = (world.wire.of(step)[0] for step in ("epochs", "key", "chunks"))
    path = f"epochs/{uuid.uuid4()}"
    world.put(path, offer.body)
    assert refusal(world.put(f"{path}/key", changed(proof.body, factors_proof=b""))) == (
        422,
        "bad_proof",
    )
    assert refusal(world.put(f"{path}/chunks/0", chunk.body)) == (409, "out_of_order")
    assert world.put(f"{path}/key", proof.body).status_code == 204
    assert refusal(world.put(f"{path}/chunks/0", chunk.body)) == (422, "bad_proof")
    assert world.put(route(chunk), chunk.body).status_code == 204


@pytest.mark.parametrize(("is_signed", "words"), [(True, "Check B3"), (False, "wrong signature")])
def test_the_recommender_commits_to_nothing_on_bad_bases(unstarted, is_signed, words):
    def rewrite(body):
        bases = messages.decode(messages.Acceptance, body).bases
        published = bytearray(bases.published)
        published[5 * 257 - 1] ^= 1
        bad = msgspec.structs.replace(bases, published=bytes(published))
        return changed(
            body,
            bases=identity.certify_bases(keyring.open_identity(), bad.published)
            if is_signed
            else bad,
        )

    unstarted.wire.meddle = answering("epochs", rewrite)
    unstarted.freeze()
    unstarted.settle()
    assert words in Epoch.objects.get().refusal
    assert {call.step for call in unstarted.wire.calls} == {"notices", "epochs"}


def test_the_recommender_stores_nothing_from_a_bad_reply(world):
    world.limit(exchanges_per_target=100)
    for meddle in (
        with_answers(lambda answers: answers * 2),
        with_sums(ciphertext=bytes(512)),
        with_sums(ciphertext=b"short"),
        with_sums(mu=0.0),
        with_sums(keep_days=10**9),
    ):
        world.wire.meddle = meddle
        exchange = world.exchange("new-jazz")
        assert (exchange.items, exchange.sketch, exchange.refusal) == (None, None, "bad_reply")
    assert Provider.objects.get().epsilon_spent == 0


@pytest.mark.parametrize("ending", ["withdrawn", "erased"])
def test_a_target_who_leaves_while_being_weighed_is_not_charged(world, monkeypatch, ending):
    current = network.current

    def leave_first(partner):
        account = provider.Account.objects.filter(external_id="a:new-jazz")
        if ending == "erased":
            consent.erase(account)
        else:
            consent.withdraw(provider.Link.objects.filter(account__in=account))
        return current(partner)

    monkeypatch.setattr(network, "current", leave_first)
    targets = [messages.Target(uuid.uuid4(), f"s:{name}") for name in ("new-jazz", "jazz-0")]
    message = messages.Targets(version=2, epoch=Epoch.objects.get().reference, targets=targets)
    answers = world.put("sketches", message).json()["answers"]
    assert [answer.get("code") for answer in answers] == ["not_linked", None]
    assert list(provider.Charge.objects.values_list("account_id", flat=True)) == ["a:jazz-0"]
    assert provider.Exchange.objects.filter(sketch__isnull=False).count() == 1
