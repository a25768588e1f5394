"""A member's first exchange: it waits for their first reading, or for an epoch, and is counted."""

import re
from types import SimpleNamespace

import pytest
from django.db.models.functions import Now
from django.utils import timezone

from osn_provider import models as provider
from osn_provider import tables as social
from osn_provider.connections.models import Agreement, Wording
from osn_provider.exchange import first_readings
from osn_provider.mastodon import readings
from osn_provider.mastodon.models import Reading
from ppsr.exchange import messages
from ppsr_party.console import funnel
from ppsr_party.console.models import HourlyCount
from ppsr_party.records.store import write_records
from recommender import users
from recommender.exchange import first_lists, social_lists
from recommender.exchange.models import AwaitedList, Epoch, Exchange, Provider
from recommender.models import Item, User
from tests.admin.conftest import console, operator  # noqa: F401
from tests.api import Api
from tests.clock import let_pass
from tests.connections.conftest import add_consent_page
from tests.exchange.conftest import FANS
from tests.exchange.reused_proofs import reusing_proofs
from tests.exchange.test_readiness import FOLK, link_here, poll
from workers.models import Job

pytestmark = pytest.mark.slow


def unread(user_id, **state):
    """As just after they have agreed: linked, and with nothing known of them."""
    account = provider.Account.objects.get(external_id=f"a:{user_id}")
    provider.Follow.objects.filter(follower=account).delete()
    return Reading.objects.create(account=account, sealed_token=b"", due_at=Now(), **state)


def being_read(user_id, **state):
    reading = unread(user_id, **state)
    Job.objects.create(kind=readings.READ_JOB, queue="none", arguments={"reading": reading.pk})


def end_reading(user_id, taste="jazz"):
    follows = [
        {"follower_id": f"a:{user_id}", "followee_id": f"a:{taste}-{n}"} for n in range(FANS)
    ]
    write_records(social.FOLLOWS, follows)
    Reading.objects.filter(account__external_id=f"a:{user_id}").update(read_at=Now())


def connect(user_id):
    """What the consent page leaves at each party."""
    wording, _ = Wording.objects.get_or_create(digest="", text="")
    link = provider.Link.objects.get(social_id=f"s:{user_id}")
    Agreement.objects.create(link=link, wording=wording, agreed_at=timezone.now())
    first_lists.expect(link.social_id)
    users.sign_up([{"user_id": user_id, "social_id": link.social_id}])


def stored_tastes(user_id):
    best = Exchange.objects.get(user__external_id=user_id).items[:3]
    return {item.external_id.partition("-")[0] for item in Item.objects.filter(pk__in=best)}


def status(api, user_id):
    return api.get("recommendations", user_id=user_id)["social"]


def while_a_request_is_held(monkeypatch, happen):
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: happen())
    monkeypatch.setattr(first_readings, "time", clock)


def test_it_goes_on_within_the_same_request_when_the_reading_ends(either, monkeypatch):
    being_read("new-jazz")
    while_a_request_is_held(monkeypatch, lambda: end_reading("new-jazz"))
    connect("new-jazz")
    either.work("exchange")
    assert stored_tastes("new-jazz") == {"jazz"}
    assert len(either.wire.asking()) == 1
    got_lists = {name: steps[funnel.GOT_LIST] for name, steps in funnel.totals().items()}
    assert got_lists == {"": 1, "shop": 1}


def test_it_stays_pending_and_spends_nothing_while_mastodon_is_down(either, api, monkeypatch):
    being_read("new-jazz", failures=1)
    while_a_request_is_held(monkeypatch, lambda: pytest.fail("A worker was kept waiting."))
    either.limit(exchanges_per_target=1, exchanges_per_partner=1)
    either.ask("new-jazz")
    for _ in range(2):
        either.settle(rounds=5)
        assert status(api, "new-jazz") == "pending"
        assert Provider.objects.values_list("trouble", "refusal").get() == ("", "")
        let_pass(days=1, minutes=1)
        either.settle(rounds=1)
        assert status(api, "new-jazz") == "pending"
    assert len(either.wire.asking()) == 10
    assert not provider.Exchange.objects.exists()
    assert not provider.Charge.objects.exists()
    assert not HourlyCount.objects.exists()
    end_reading("new-jazz")
    either.settle()
    assert stored_tastes("new-jazz") == {"jazz"}


def test_no_request_is_held_for_a_reading_that_is_stuck_or_put_off(world, monkeypatch):
    being_read("new-jazz")
    while_a_request_is_held(monkeypatch, lambda: pytest.fail("A worker was kept waiting."))
    world.ask("new-jazz")
    job = Job.objects.filter(kind=readings.READ_JOB)
    job.update(due_at=Now() + first_readings.LONGEST_JOB)
    world.work("exchange")
    let_pass(minutes=1)
    world.work("exchange")
    assert [call.response.status_code for call in world.wire.asking()] == [202, 202]


@pytest.mark.parametrize("is_released", [False, True])
def test_the_other_targets_of_a_batch_do_not_wait(world, api, monkeypatch, is_released):
    if is_released:
        # It goes by the status and the code alone.
        unknown = vars(messages) | {"STILL_READING": None, "ALL_STILL_READING": None}
        for module in ("client", "protocol"):
            monkeypatch.setattr(
                f"recommender.exchange.{module}.messages", SimpleNamespace(**unknown)
            )
    late = ["new-jazz", *(f"jazz-{n}" for n in range(1 if is_released else 5))]
    for user_id in late:
        unread(user_id)
    users.sign_up([{"user_id": each, "social_id": f"s:{each}"} for each in [*late, "new-folk"]])
    world.work("exchange")
    assert stored_tastes("new-folk") == {"folk"}
    for user_id in late:
        world.settle(rounds=4)
        assert status(api, user_id) == "pending"
        end_reading(user_id)
    world.settle()
    assert {status(api, user_id) for user_id in late} == {"ready"}
    assert provider.Charge.objects.count() == len(late) + 1


def test_a_training_does_not_wait_for_a_reading(world, monkeypatch):
    unread("new-jazz")
    pauses = []

    def sleep(seconds):
        assert not pauses
        pauses.append(world.work("exchange"))

    monkeypatch.setattr(social_lists, "time", SimpleNamespace(monotonic=lambda: 0, sleep=sleep))
    waiting = User.objects.filter(external_id="new-jazz")
    social_lists.run_missing(waiting, patience=8, progress=lambda *_: None)
    assert social_lists.failures(Exchange.objects.all()) == [social_lists.STILL_READING]


def test_only_a_connected_members_first_list_is_counted(world):
    connect("new-jazz")
    world.settle()
    first_lists.expect("s:new-jazz")
    for user_id in ("new-jazz", "new-folk"):
        assert world.exchange(user_id).items
    assert [steps[funnel.GOT_LIST] for steps in funnel.totals().values()] == [1, 1]


def test_a_link_that_ends_is_no_longer_awaited(unstarted):
    for user_id in ("new-jazz", "new-folk"):
        connect(user_id)
    users.erase(User.objects.filter(external_id="new-jazz"))
    users.sign_up([{"user_id": "new-folk", "social_id": ""}])
    assert not AwaitedList.objects.exists()


def test_whoever_connects_before_the_panel_is_large_enough_gets_a_list_once_it_is(
    unstarted,
    api,
    console,  # noqa: F811
):
    monitor = Api.with_key(scopes=["metrics"]).client

    def shortfalls():
        found = re.findall(r"^ppsr_\w*panel_shortfall\S* (.*)", monitor.get("/metrics").text, re.M)
        return sorted(map(float, found))

    User.objects.filter(external_id__in=FOLK).update(social_id="")
    unstarted.limit(smallest_panel=60)
    add_consent_page("shop")
    connect("new-jazz")
    assert status(api, "new-jazz") == "unavailable"
    assert shortfalls() == [11, 61]

    poll(unstarted)
    assert status(api, "new-jazz") == "unavailable"
    connect("new-folk")
    assert status(api, "new-folk") == "unavailable"
    assert shortfalls() == [11, 23, 61]
    page = console.get("/admin/").text
    assert all(f">{count} of 61<" in page for count in (38, 50))
    assert "epoch was refused" not in page
    assert "An epoch of shop" not in page
    assert not Job.objects.filter(kind=social_lists.JOB, state="failed").exists()

    unstarted.limit(smallest_panel=45)
    poll(unstarted, times=2)
    assert shortfalls() == [0, 8, 46]

    link_here(*FOLK)
    with reusing_proofs():
        poll(unstarted, times=2)
    assert Epoch.objects.get().state == "serving"
    assert (stored_tastes("new-jazz"), stored_tastes("new-folk")) == ({"jazz"}, {"folk"})
    assert shortfalls() == [0, 0, 0]
    metrics = monitor.get("/metrics").text
    assert 'ppsr_connecting{step="got_list"} 2.0' in metrics
    assert 'ppsr_partner_connecting{partner="shop",step="got_list"} 2.0' in metrics
