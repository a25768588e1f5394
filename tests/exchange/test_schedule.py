"""As time passes, beat alone brings each duty about: not before its time, and then at once.

Pruning is in test_storage.py, and the hub's rounds in tests/federation/test_rounds.py.
"""

from datetime import timedelta

import pytest
from django.utils import timezone

from osn_provider import consent
from osn_provider import models as provider
from ppsr_party.privacy.models import Key
from recommender import users
from recommender.exchange import epochs
from recommender.exchange.models import Epoch, Exchange
from recommender.models import ModelVersion, Schedule, User
from tests.api import Api
from tests.clock import beat, let_pass
from tests.shop import likes

pytestmark = pytest.mark.slow


def after(world, **duration):
    let_pass(**duration)
    beat()
    world.work("batch")
    world.settle()


def versions():
    return list(ModelVersion.objects.order_by("pk").values_list("pk", flat=True))


def test_models_are_retrained_and_those_of_an_erased_user_deleted(world, settings):
    settings.PPSR_EPOCH_DAYS = 1000
    after(world, hours=0)
    assert versions() == []
    after(world, hours=24)
    (first,) = versions()
    after(world, hours=24)
    assert versions() == [first]
    Api.with_key().post("feedback", likes("jazz-1", "folk-album-0"))
    after(world, hours=24)
    assert len(before := versions()) == 2

    Schedule.objects.update(enabled=False)
    users.erase(User.objects.filter(external_id="jazz-1"))
    after(world, days=3)
    assert versions() == before
    after(world, days=1)
    assert len(versions()) == 3
    after(world, days=3)
    assert ModelVersion.objects.get(is_live=True).pk == min(versions()) > max(before)


def test_epochs_are_renewed_and_replaced_keys_destroyed(world):
    Schedule.objects.create(pk=1, enabled=False)
    first = epochs.serving()
    after(world, days=6)
    assert epochs.serving() == first
    after(world, days=1, minutes=1)
    assert Epoch.objects.get() == epochs.serving() != first
    assert provider.Epoch.objects.get().reference == epochs.serving().reference
    after(world, minutes=10)
    assert Key.objects.get(purpose=Key.Purpose.ROWS) == epochs.serving().key != first.key


def test_lists_expire_budgets_renew_and_agreements_end(world, settings):
    Schedule.objects.create(pk=1, enabled=False)
    settings.PPSR_EPOCH_DAYS = 1000
    api = Api.with_key()
    world.limit(target_budget=9)

    def social():
        api.get("recommendations", user_id="new-jazz")
        world.settle()
        exchange = Exchange.objects.get(user__external_id="new-jazz")
        return exchange.refusal or bool(exchange.items)

    assert social() is True
    after(world, days=91)
    assert Exchange.objects.exists()
    after(world, days=2)
    assert not Exchange.objects.exists()
    assert social() == "target_budget"
    after(world, days=271)
    assert social() == "target_budget"
    after(world, days=2)
    assert social() is True

    consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
    world.limit(expires_at=timezone.now() + timedelta(days=1))
    after(world, minutes=1)
    assert User.objects.get(external_id="new-jazz").social_id == ""
    assert provider.Member.objects.exists()
    after(world, days=1)
    assert not provider.Member.objects.exists()
