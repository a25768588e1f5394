"""A pairing breaks and is mended from the two consoles, and nobody loses a list or some budget."""

import io
import re
import uuid
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from osn_provider import consent, partners
from osn_provider import models as provider
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from recommender import retention
from recommender.exchange import client, epochs, pairing
from recommender.exchange.models import Epoch, Exchange, Provider
from recommender.models import Schedule, User
from tests.admin.conftest import Dashboard, console, operator, page_of, resend  # noqa: F401
from tests.admin.test_exchange import CREDENTIAL
from tests.clock import beat, let_pass

pytestmark = pytest.mark.slow

URL = "https://social.example"
LISTED = ("new-jazz", "new-folk", "jazz-1", "folk-1")


@pytest.fixture
def listed(world):
    """The world once four people have a list."""
    Schedule.objects.create(pk=1, enabled=False)
    for user_id in LISTED:
        assert world.exchange(user_id).items
    return world


class Operators:
    """The two operators at their consoles, and what their users have."""

    def __init__(self, world, browser, api):
        self.world, self.browser, self.api = world, browser, api
        self.dashboard = Dashboard(browser)
        self.dashboard.ignored.add("stale_model")
        self.partner = provider.Partner.objects.get()
        self.passed = timedelta()

    def wait(self, **duration):
        """Time passes, and both parties do whatever they do by themselves."""
        self.passed += timedelta(**duration)
        let_pass(**duration)
        beat()
        self.world.work("batch")
        self.world.settle(rounds=3)

    def holdings(self):
        """Every list with its last day, and every charge. The times are as before any waiting."""
        lists = {
            each.user.external_id: (each.items, each.sketch, each.expires_at + self.passed)
            for each in Exchange.objects.all()
        }
        charges = provider.Charge.objects.values_list("pk", "account_id", "amount")
        return lists, set(charges)

    def served(self):
        answers = (self.api.get("recommendations", user_id=user_id) for user_id in LISTED)
        return [answer["social"] for answer in answers]

    def see(self, *, shop, epoch, network, warnings=()):
        """Both dashboards' cards and warnings. One site holds the two here."""
        headlines = [concern.headline for concern in self.dashboard.concerns()]
        assert len(headlines) == len(warnings), headlines
        assert all(any(words in each for each in headlines) for words in warnings), headlines
        cards = {card.title: card.body for card in self.browser.get("/admin/").context["cards"]}
        assert badges(cards["Provider"]) == [shop, epoch]
        assert badges(cards["Partners"]) == [network]
        return cards

    def see_all_well(self):
        cards = self.see(shop="paired", epoch="serving", network="active")
        assert "just now" in cards["Partners"]
        assert provider.Epoch.objects.get(state="serving").reference == epochs.serving().reference
        assert set(self.served()) == {"ready"}

    def at_provider(self, operation):
        return resend(self.browser, page_of(self.partner, operation))


def badges(html):
    return re.findall(r'<span class="console-badge[^>]*>([^<]*)</span>', html)


def credential_in(page):
    return CREDENTIAL.search(page.text)[0]


def test_a_pairing_goes_through_renewal_a_new_identity_revocation_and_an_outage(
    listed,
    console,  # noqa: F811
    api,
):
    both = Operators(listed, console, api)
    before, waiting = both.holdings(), "waits for a working pairing"
    refused = "refuses this recommender's credential"
    both.see_all_well()

    # A renewal, which the shop's operator enters only after a weekend.
    credential = credential_in(both.at_provider("renew"))
    for duration, status in ((timedelta(minutes=1), "ready"), (timedelta(days=3), "unavailable")):
        both.wait(seconds=duration.total_seconds())
        both.see(
            shop="credential refused",
            epoch=waiting,
            network="has not paired again",
            warnings=[refused, "shop has not paired with its new credential"],
        )
        assert set(both.served()) == {status}
    both.dashboard.mend(refused, credential=credential)
    both.see_all_well()
    assert both.holdings() == before

    # A new identity.
    resend(console, "/admin/ppsr_privacy/key/rotate-identity/")
    both.wait(minutes=1)
    broken, replaced = "The pairing is broken", "an identity that was replaced"
    both.see(
        shop="not trusted", epoch=waiting, network="must pair again", warnings=[broken, replaced]
    )
    credential = credential_in(both.dashboard.mend(replaced))
    pinned = Provider.objects.get().fingerprint
    question = both.dashboard.mend(broken, credential=credential)
    assert "Keep the 4 stored social lists" in question.text
    assert re.findall(r'type="radio" name="lists" value="(\w+)"', question.text) == [
        "keep",
        "delete",
    ]
    assert Provider.objects.get().fingerprint == pinned
    both.dashboard.mend(broken, credential=credential, lists="keep")
    both.see_all_well()
    assert both.holdings() == before

    # A revocation, during which the provider deletes the epoch.
    both.at_provider("revoke")
    both.wait(hours=1)
    assert not provider.Epoch.objects.exists()
    both.see(shop="credential refused", epoch=waiting, network="revoked", warnings=[refused])
    both.dashboard.mend(refused, credential=credential_in(both.at_provider("renew")))
    both.see(shop="paired", epoch="offered", network="no epoch yet")
    listed.settle()
    both.see_all_well()
    assert both.holdings() == before

    # An outage.
    listed.wire.meddle = lambda *_: (502, b"")
    both.wait(days=2)
    cards = both.see(
        shop="unreachable",
        epoch=waiting,
        network="out of touch",
        warnings=["The provider does not answer", "shop has not called for 2\xa0days"],
    )
    assert "2\xa0days ago" in cards["Partners"]
    assert set(both.served()) == {"ready"}
    listed.wire.meddle = None
    both.wait(minutes=1)
    both.see_all_well()
    assert both.holdings() == before

    assert listed.tastes("jazz-2") == {"jazz"}


def renew(*, identity=False):
    if identity:
        keyring.rotate(Key.Purpose.IDENTITY)
    credential = partners.add(name="shop")
    client.poll_notices()
    return credential


def owners():
    return set(Exchange.objects.values_list("user__external_id", flat=True))


@pytest.mark.parametrize("identity", [False, True], ids=["renewal", "new identity"])
def test_a_withdrawal_during_the_break_ends_that_list_before_any_serves_again(listed, identity):
    credential = renew(identity=identity)
    let_pass(days=2)
    consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
    consent.erase(provider.Account.objects.filter(external_id="a:jazz-1"))

    def check_none_serves(step, body, deliver):
        serving = Exchange.objects.filter(expires_at__gt=timezone.now())
        assert not serving.filter(social_id__in=["s:new-jazz", "s:jazz-1"]).exists()
        return deliver()

    listed.wire.meddle = check_none_serves
    pairing.pair(url=URL, credential=credential, lists="keep")
    assert owners() == {"new-folk", "folk-1"}
    assert User.objects.get(external_id="new-jazz").social_id == ""


def test_a_list_never_outlives_what_the_provider_allowed(world, api):
    for user_id, days in (("new-jazz", 3), ("new-folk", 10)):
        world.limit(list_days=days)
        world.exchange(user_id)
    allowed = Exchange.objects.get(social_id="s:new-folk").expires_at
    credential = renew()
    for _ in range(2):
        let_pass(days=2)
        client.poll_notices()
    retention.prune()
    assert owners() == {"new-folk"}
    pairing.pair(url=URL, credential=credential)
    assert Exchange.objects.get().expires_at == allowed - timedelta(days=4)


@pytest.mark.parametrize("renewed_first", [False, True])
def test_lists_are_deleted_a_day_after_a_revocation_that_stands(listed, renewed_first):
    if renewed_first:
        renew()
    partners.revoke(provider.Partner.objects.all())
    client.poll_notices()
    let_pass(hours=23)
    retention.prune()
    assert owners() == set(LISTED)
    let_pass(hours=1)
    retention.prune()
    assert owners() == set()


def pair_by_command(monkeypatch, credential, *options):
    monkeypatch.setattr("sys.stdin", io.StringIO(credential))
    call_command("pair", URL, *options, stdout=io.StringIO())


def test_another_partners_credential_says_how_many_lists_go_and_asks(
    listed,
    console,  # noqa: F811
    monkeypatch,
):
    credential, before = partners.add(name="rival"), Provider.objects.values().get()
    for choice in ("", "keep"):
        page = resend(console, "/admin/pairing/pair/", credential=credential, lists=choice).text
        assert "deletes the 4 stored social lists" in page
        assert re.findall(r'type="radio" name="lists" value="(\w+)"', page) == ["delete"]
    for options in ([], ["--same-partner"]):
        with pytest.raises(CommandError, match=r"deletes the 4 stored.*Add --delete-lists\.$"):
            pair_by_command(monkeypatch, credential, *options)
    assert (owners(), Provider.objects.values().get()) == (set(LISTED), before)
    assert "4 social lists are deleted" in console.get("/admin/pairing/unpair/").text
    pair_by_command(monkeypatch, credential, "--delete-lists")
    assert owners() == set()


def test_trying_another_partners_credential_changes_nothing_of_that_partners(listed):
    credential = partners.add(name="rival")
    rival = provider.Partner.objects.get(name="rival")
    provider.Epoch.objects.update(partner=rival, reference=uuid.uuid4())
    let_pass(minutes=2)
    with pytest.raises(pairing.Undecided):
        pairing.pair(url=URL, credential=credential)
    rival.refresh_from_db()
    assert (rival.epoch_set.get().state, rival.last_call_at) == ("serving", None)


def test_the_command_keeps_the_lists_under_a_new_identity_once_it_is_told_to(listed, monkeypatch):
    credential = renew(identity=True)
    with pytest.raises(CommandError, match="Add --same-partner or --delete-lists"):
        pair_by_command(monkeypatch, credential)
    pair_by_command(monkeypatch, credential, "--same-partner")
    assert owners() == set(LISTED)


def test_an_epoch_that_went_with_the_agreement_is_sent_again_once_that_is_extended(listed):
    sent = Epoch.objects.values("key", "axes").get()
    listed.limit(expires_at=timezone.now())
    beat()
    assert not provider.Epoch.objects.exists()
    listed.limit(expires_at=None)
    client.poll_notices()
    listed.settle()
    assert provider.Epoch.objects.get().reference == epochs.serving().reference
    assert Epoch.objects.values("key", "axes").get() == sent


def test_a_provider_without_the_newer_routes_still_serves(listed, api):
    def lack_them(step, body, deliver):
        if step in ("endings", "outlook"):
            return 404, b'{"code": "not_found", "detail": "There is no such route."}'
        return deliver()

    listed.wire.meddle = lack_them
    api.post("users", [{"user_id": "jazz-1", "social_id": ""}])
    client.poll_notices()
    assert pairing.state_of(Provider.objects.get()).name == "paired"
    assert listed.tastes("jazz-2") == {"jazz"}
    # The ended link that it cannot be told of does not keep a first epoch from starting.
    Epoch.objects.all().delete()
    let_pass(days=1)
    client.poll_notices()
    assert epochs.is_being_frozen()
    listed.wire.meddle = None
    client.poll_notices()
    assert not provider.Link.objects.filter(social_id="s:jazz-1").exists()
