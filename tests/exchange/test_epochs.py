"""Choosing a method, uploading an epoch, and replacing one."""

from datetime import timedelta

import httpx
import pytest
from django.db.models.functions import Now

from osn_provider import models as provider
from ppsr_party.records.store import write_records
from recommender import tables
from recommender.exchange import epochs, freezing
from recommender.exchange.models import Epoch
from recommender.models import Feedback, User
from recommender.selectors import read_opinions
from workers import jobs
from workers.models import Job


@pytest.fixture
def small_chunks(unstarted, monkeypatch):
    """Stored rows, ten members to a chunk."""
    monkeypatch.setattr("osn_provider.exchange.uploads.CHUNK_ROWS", 10)


def run_one_job():
    from workers.jobs import HANDLERS

    assert jobs.run_next("exchange", HANDLERS)


def freeze_as_training_does():
    social_ids = dict(User.objects.values_list("pk", "social_id"))
    freezing.freeze(read_opinions(Feedback.objects.all()), social_ids)


@pytest.mark.parametrize(
    ("ours", "theirs", "state"),
    [
        ("stored_rows", "", "serving"),
        ("direct", "direct", "serving"),
        ("direct", "", "refused"),
        ("direct", "stored_rows", "refused"),
        ("stored_rows", "direct", "refused"),
    ],
)
def test_the_direct_method_runs_only_where_both_have_chosen_it(
    unstarted, settings, ours, theirs, state
):
    assert settings.PPSR_EXCHANGE_METHOD == "stored_rows"
    settings.PPSR_EXCHANGE_METHOD = ours
    unstarted.limit(method=theirs)
    unstarted.freeze()
    unstarted.settle()
    assert Epoch.objects.values_list("state", "method").get() == (state, ours)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"method": "direct"}, "Only the method direct"),
        ({"smallest_panel": 48}, "needs 49 members"),
        ({"largest_panel": 47}, "at most 47 members"),
        ({"largest_upload_mib": 0}, "at most 0 MiB"),
    ],
)
def test_a_refused_epoch_says_why_and_is_offered_again(unstarted, limits, words):
    before = provider.Partner.objects.values(*limits).get()
    unstarted.limit(**limits)
    unstarted.freeze()
    refused = unstarted.exchange("new-jazz")
    assert refused.items is None
    assert words in refused.refusal_detail
    assert not provider.Member.objects.exists()
    unstarted.limit(**before)
    assert unstarted.tastes("new-jazz") == {"jazz"}


@pytest.mark.slow
def test_only_members_who_consent_count_towards_the_smallest_panel(unstarted):
    provider.Link.objects.filter(
        pk__in=provider.Link.objects.exclude(social_id__startswith="s:new")[:38]
    ).delete()
    unstarted.freeze()
    assert "needs 11 members" in unstarted.exchange("new-jazz").refusal_detail


@pytest.mark.slow
def test_an_upload_resumes_after_a_crash(unstarted, small_chunks):
    def crash_after_sending(step, body, deliver):
        answer = deliver()
        if len(unstarted.wire.of("chunks")) == 3 and step == "chunks":
            raise KeyboardInterrupt
        return answer

    unstarted.wire.meddle = crash_after_sending
    unstarted.freeze()
    with pytest.raises(KeyboardInterrupt):
        unstarted.settle()
    assert Epoch.objects.values_list("state", "uploaded").get() == ("uploading", 20)
    Job.objects.filter(state="running").update(due_at=Now())
    assert unstarted.tastes("new-folk") == {"folk"}
    assert [call.path[-1] for call in unstarted.wire.of("chunks")] == list("012234")
    assert provider.Member.objects.count() == 48


@pytest.mark.slow
def test_the_old_epoch_serves_until_the_new_is_complete(small_chunks, world):
    old = Epoch.objects.get().reference
    world.freeze()
    run_one_job()  # the offer
    run_one_job()  # one chunk
    world.ask("new-jazz")
    run_one_job()
    assert str(old).encode() in world.wire.of("sketches")[0].body
    assert User.objects.get(external_id="new-jazz").exchange.items
    world.settle()
    assert Epoch.objects.get().reference == provider.Epoch.objects.get().reference != old
    assert provider.Member.objects.count() == 48


@pytest.mark.slow
def test_a_lost_activation_reply_does_not_upload_again(small_chunks, world):
    def lose_reply(step, body, deliver):
        answer = deliver()
        if step == "activation" and len(world.wire.of(step)) == 2:
            raise httpx.ReadError("lost")
        return answer

    world.wire.meddle = lose_reply
    world.freeze()
    world.settle(rounds=1)
    world.ask("new-jazz")
    run_one_job()
    assert world.wire.of("sketches")[0].response.status_code == 404
    assert world.tastes("new-jazz") == {"jazz"}
    assert len(world.wire.of("chunks")) == 10


def test_a_provider_that_lost_the_epoch_is_sent_it_again(either):
    provider.Epoch.objects.all().delete()
    assert either.tastes("new-jazz") == {"jazz"}


@pytest.mark.slow
def test_changing_the_method_on_both_sides_starts_an_epoch_of_the_other(either):
    other = "direct" if Epoch.objects.get().method == "stored_rows" else "stored_rows"
    either.choose(other)
    either.ask("new-jazz")
    either.settle(rounds=1)
    either.work("batch")
    assert either.tastes("new-jazz") == {"jazz"}
    assert Epoch.objects.get().method == other


@pytest.mark.parametrize("party", ["provider", "recommender"])
def test_the_direct_method_stops_once_either_party_gives_it_up(direct, settings, party):
    if party == "provider":
        direct.limit(method="")
    else:
        settings.PPSR_EXCHANGE_METHOD = "stored_rows"
    assert direct.exchange("new-jazz").items is None
    assert not provider.Exchange.objects.exists()


@pytest.mark.slow
def test_training_replaces_a_direct_epoch_but_leaves_stored_rows_to_their_schedule(either):
    first = Epoch.objects.get()
    freeze_as_training_does()
    assert Epoch.objects.get() == first
    write_records(tables.FEEDBACK, [{"user_id": "jazz-0", "item_id": "folk-album-0"}])
    freeze_as_training_does()
    either.settle()
    second = Epoch.objects.get()
    assert (second == first) == (first.method == "stored_rows")

    epochs.renew_if_due()
    assert not either.work("batch")
    Epoch.objects.update(created_at=Now() - timedelta(days=8))
    epochs.renew_if_due()
    either.work("batch")
    either.settle()
    assert Epoch.objects.get() != second
