"""An exchange from sign-up to list, and what happens when calls are lost."""

from datetime import timedelta

import httpx
import pytest
from django.utils import timezone

from osn_provider import models as provider
from ppsr_party.privacy.models import AuditEntry
from recommender.exchange import protocol, social_lists
from recommender.exchange.models import Exchange, Provider
from recommender.models import User
from workers.models import Job, Priority


def social(api, user_id):
    return api.get("recommendations", user_id=user_id)["social"]


def test_each_newcomer_gets_their_circles_taste(either):
    assert either.tastes("new-jazz") == {"jazz"}
    assert either.tastes("new-folk") == {"folk"}


def test_nothing_that_went_into_a_list_is_kept(direct):
    direct.exchange("new-jazz")
    assert Exchange.objects.values_list("slots", "blinding").get() == (None, None)
    assert provider.Exchange.objects.values_list("weighed", "slots", "key").get() == (None,) * 3


def test_a_first_request_starts_one_exchange_and_does_not_wait(world, api):
    calls = len(world.wire.calls)
    assert [social(api, "new-jazz"), social(api, "new-jazz")] == ["pending", "pending"]
    assert len(world.wire.calls) == calls
    assert Job.objects.filter(kind="exchange").count() == 1
    world.settle()
    answer = api.get("recommendations", user_id="new-jazz", n=3)
    assert answer["social"] == "ready"
    assert {(i["item_id"][:4], i["source"]) for i in answer["items"]} == {("jazz", "social")}


def test_a_request_moves_its_user_ahead_of_the_backlog(world, api):
    social_lists.request(User.objects.all(), Priority.BACKLOG)
    social(api, "new-folk")
    urgent = Exchange.objects.filter(job__priority=Priority.USER_WAITING)
    assert [exchange.user.external_id for exchange in urgent] == ["new-folk"]


def test_users_without_a_link_or_consent_are_told_so(world, api):
    api.post("users", [{"user_id": "loner"}, {"user_id": "liar", "social_id": "made-up"}])
    world.settle()
    assert [social(api, "loner"), social(api, "liar")] == ["not_linked", "not_linked"]


def test_a_changed_link_gets_a_new_list(world, api):
    world.exchange("new-jazz")
    api.post("users", [{"user_id": "new-folk", "social_id": ""}])
    api.post("users", [{"user_id": "new-jazz", "social_id": "s:new-folk"}])
    assert social(api, "new-jazz") == "pending"
    world.settle()
    assert {item[:4] for item in api.ids(user_id="new-jazz", n=3)} == {"folk"}


@pytest.mark.parametrize("step", ["notices", "exchanges", "ranking"])
@pytest.mark.parametrize("handled", [False, True], ids=["request lost", "reply lost"])
def test_a_lost_call_is_repeated_with_the_same_noise(direct, api, step, handled):
    sent = []

    def lose_once(name, body, deliver):
        sent.append((name, body))
        if name == step and sent.count((name, body)) == 1:
            if handled:
                deliver()
            raise httpx.ReadError("lost")
        return deliver()

    direct.wire.meddle = lose_once
    direct.ask("new-jazz")
    direct.settle(rounds=1)
    assert social(api, "new-jazz") == "unavailable"
    direct.settle()
    assert social(api, "new-jazz") == "ready"
    assert len({body for name, body in sent if name == "ranking"}) == 1
    assert provider.Exchange.objects.count() == 1
    assert Provider.objects.get().epsilon_spent == 1.5


def expire_before_ranking(times):
    def meddle(step, body, deliver):
        if step == "ranking" and provider.Exchange.objects.count() <= times:
            provider.Exchange.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
        return deliver()

    return meddle


def test_an_exchange_that_expired_at_the_provider_starts_again(direct):
    direct.wire.meddle = expire_before_ranking(times=1)
    assert direct.tastes("new-jazz") == {"jazz"}
    assert [call.response.status_code for call in direct.wire.of("ranking")] == [410, 200]


def test_a_provider_cannot_keep_asking_for_fresh_noise(direct):
    direct.wire.meddle = expire_before_ranking(times=100)
    assert direct.exchange("new-jazz").refusal == "expired"
    assert len(direct.wire.of("ranking")) == protocol.MOST_RESTARTS + 1


def test_both_logs_hold_the_same_digests_and_no_ids(either):
    reference = either.exchange("new-jazz").reference
    entries = AuditEntry.objects.filter(reference=reference).order_by("pk")
    theirs, ours = entries.filter(counterpart="shop"), entries.exclude(counterpart="shop")
    trips = 2 if either.wire.of("ranking") else 1
    assert [entry.event.split()[0] for entry in ours] == ["sent", "received"] * trips
    assert [entry.event.split()[0] for entry in theirs] == ["received", "sent"] * trips
    assert [entry.details for entry in ours] == [entry.details for entry in theirs]
    assert "jazz" not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize(("workers", "status"), [("busy", "pending"), ("stopped", "unavailable")])
def test_a_slow_provider_is_told_from_one_without_workers(world, api, monkeypatch, workers, status):
    def wait_in_vain(job_id, seconds):
        # The recommender's own job is in the same table here.
        Job.objects.filter(kind="exchange").update(finished_at=timezone.now())
        if workers == "busy":
            Job.objects.filter(pk=job_id).update(state="running")
        return Job.objects.get(pk=job_id)

    def restore(step, body, deliver):
        answer = deliver()
        Job.objects.filter(kind="exchange").update(finished_at=None)
        return answer

    monkeypatch.setattr("osn_provider.exchange.views.jobs.wait", wait_in_vain)
    world.wire.meddle = restore
    world.ask("new-jazz")
    world.work("exchange")
    assert social(api, "new-jazz") == status
