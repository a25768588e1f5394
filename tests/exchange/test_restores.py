"""One party goes back in time, and the other does not."""

import pytest

from osn_provider import consent, partners
from osn_provider import models as provider
from recommender.exchange import models as recommender
from recommender.exchange.client import poll_notices
from recommender.models import User
from tests.backups import run
from tests.exchange.conftest import FANS


@pytest.mark.slow
def test_exchanges_work_under_another_secret(either, settings, tmp_path):
    run("backup", tmp_path / "both")
    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, "another secret " * 4
    run("restore", tmp_path / "both", "--replace", PPSR_OLD_KEY_SECRET=old_secret)
    assert either.tastes("new-jazz") == {"jazz"}


@pytest.mark.slow
@pytest.mark.parametrize("party", [recommender, provider], ids=["recommender", "provider"])
def test_a_party_that_is_back_at_an_older_epoch_catches_up(world, party):
    # The parties share a database here, so one side's rows are put back by hand.
    then = [*party.Epoch.objects.all(), *party.Member.objects.all()]
    then += recommender.StoredDecoder.objects.all() if party is recommender else []
    world.freeze()
    world.settle()
    party.Epoch.objects.all().delete()
    for row in then:
        row.save()
    assert world.tastes("new-jazz") == {"jazz"}


@pytest.mark.slow
def test_charges_withdrawals_and_erasures_outlive_a_restore_from_before_them(world, tmp_path):
    world.limit(target_budget=18)
    for name in ("new-jazz", "new-folk"):
        world.exchange(name)
    partners.add(name="former")
    run("backup", tmp_path / "both")
    assert world.exchange("new-jazz").items
    consent.withdraw(provider.Link.objects.filter(social_id="s:new-folk"))
    consent.erase(provider.Account.objects.filter(external_id="a:folk-1"))
    partners.add(name="former")
    poll_notices()

    run("restore", tmp_path / "both", "--replace")
    gone = ["s:new-folk", "s:folk-1"]
    assert not provider.Account.objects.filter(external_id="a:folk-1").exists()
    assert provider.Member.objects.count() == 2 * FANS - 1
    for model in (provider.Link, User, recommender.Exchange, recommender.Member):
        assert not model.objects.filter(social_id__in=gone).exists()
    assert provider.Partner.objects.get(revoked_at=None).name == "shop"
    assert provider.Charge.objects.filter(account_id="a:new-jazz").count() == 2
    assert world.exchange("new-jazz").refusal == "target_budget"


@pytest.mark.slow
def test_quotas_and_the_days_epsilon_stay_spent(direct, tmp_path):
    direct.limit(exchanges_per_target=1)
    run("backup", tmp_path / "both")
    assert direct.exchange("new-jazz").items
    spent = recommender.Provider.objects.get().epsilon_spent

    run("restore", tmp_path / "both", "--replace")
    assert recommender.Provider.objects.get().epsilon_spent == spent > 0
    assert direct.exchange("new-jazz").refusal == "target_quota"
