"""One party goes back in time, and the other does not."""

import pytest

from osn_provider import models as provider
from recommender import models as recommender
from tests.backups import run


def test_exchanges_work_under_another_secret(either, settings, tmp_path):
    run("backup", tmp_path / "both.zip")
    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, "another secret " * 4
    run("restore", tmp_path / "both.zip", "--replace", PPSR_OLD_KEY_SECRET=old_secret)
    assert either.tastes("new-jazz") == {"jazz"}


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


def test_charges_outlive_a_restore_from_before_them(world, tmp_path):
    world.limit(target_budget=18)
    world.exchange("new-jazz")
    run("backup", tmp_path / "both.zip")
    assert world.exchange("new-jazz").items
    run("restore", tmp_path / "both.zip", "--replace")
    assert provider.Charge.objects.count() == 2
    assert world.exchange("new-jazz").refusal == "target_budget"
