"""The provider's limits on a partner, and the recommender's on itself."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from osn_provider import models as provider
from osn_provider import partners, retention
from osn_provider.exchange import intake
from ppsr.exchange import messages
from ppsr.exchange.blinding import BlindingConfig
from ppsr_party.api.problems import Problem
from recommender.exchange.models import Epoch, Provider


@pytest.mark.parametrize(
    ("limit", "code", "others"),
    [
        ("exchanges_per_target", "target_quota", True),
        ("exchanges_per_partner", "partner_quota", False),
    ],
)
def test_a_quota_holds_until_its_period_has_passed(either, limit, code, others):
    either.limit(**{limit: 1})
    assert either.exchange("new-jazz").items
    assert either.exchange("new-jazz").refusal == code
    assert bool(either.exchange("new-folk").items) == others
    provider.Exchange.objects.update(created_at=Now() - timedelta(days=7, seconds=1))
    assert either.exchange("new-jazz").items


@pytest.mark.parametrize("limit", ["exchanges_per_target", "exchanges_per_partner"])
def test_concurrent_requests_cannot_overrun_a_quota(direct, limit):
    direct.limit(**{limit: 3})
    partner = provider.Partner.objects.get()
    message = messages.Open(version=2, epoch=Epoch.objects.get().reference, social_id="s:new-jazz")

    def attempt(_):
        try:
            return bool(
                intake.accept_open(partner=partner, reference=uuid.uuid4(), message=message)
            )
        except Problem as problem:
            return problem.status
        finally:
            connection.close()

    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(attempt, range(12))) == [True] * 3 + [429] * 9


def test_the_provider_sets_a_lists_length_and_lifetime(direct):
    direct.limit(list_length=2, list_days=1)
    exchange = direct.exchange("new-jazz")
    assert len(exchange.items) == 2
    assert exchange.expires_at <= timezone.now() + timedelta(days=1)


def test_an_exchange_is_ranked_once(direct):
    direct.exchange("new-jazz")
    (call,) = direct.wire.of("ranking")
    path = call.path.removeprefix("/exchange/v1/")
    direct.limit(list_length=10)
    assert direct.put(path, call.body).content == call.response.content
    changed = json.dumps(json.loads(call.body) | {"count": 15}).encode()
    assert direct.put(path, changed).status_code == 409


def test_a_revoked_or_ended_agreement_stops_exchanges_and_drops_the_rows(either):
    either.limit(expires_at=Now())
    assert either.exchange("new-jazz").refusal == "agreement_expired"
    either.limit(expires_at=None)
    partners.revoke(provider.Partner.objects.all())
    assert "revoked" in either.exchange("new-jazz").job.error
    retention.prune()
    assert not provider.Member.objects.exists()


def test_the_recommender_keeps_to_its_own_epsilon(direct, settings):
    Provider.objects.update(daily_epsilon=2)
    assert direct.exchange("new-jazz").items
    assert "has been spent" in direct.exchange("new-folk").job.error
    Provider.objects.update(epsilon_spent_on=timezone.now().date() - timedelta(days=1))
    settings.PPSR_BLINDING = BlindingConfig(epsilon=2.1)
    assert "largest ε" in direct.exchange("new-folk").job.error
    assert len(direct.wire.of("exchanges")) == 1
    settings.PPSR_BLINDING = BlindingConfig()
    assert direct.exchange("new-folk").items


def test_an_exchange_that_told_nothing_does_not_use_up_the_targets_quota(either, monkeypatch):
    either.limit(exchanges_per_target=1)
    with monkeypatch.context() as broken:
        broken.setattr("osn_provider.network.current", None)
        assert either.exchange("new-jazz").refusal == "failed"
    assert either.exchange("new-jazz").items
