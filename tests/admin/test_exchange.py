import re

import pytest

from osn_provider import models as provider
from ppsr_party.api.keys import holder_of
from ppsr_party.privacy.models import AuditEntry, Key
from recommender.exchange import client
from recommender.exchange.models import Epoch, Exchange, Provider
from tests.admin.conftest import page_of, resend
from workers.models import Job

pytestmark = pytest.mark.slow

CREDENTIAL = re.compile(r"ppsr_[\w-]{43}:[0-9a-f]{64}")


def statuses(console, app):
    rows = console.get(f"/admin/{app}/exchange/").context["cl"].result_list
    return sorted(row.status_name for row in rows)


def test_a_partner_is_added_renewed_and_revoked(console):
    def secret_from(url, **form):
        return CREDENTIAL.search(console.post(url, form).text)[0].partition(":")[0]

    first = secret_from("/admin/osn_provider/partner/add/", name="shop")
    again = console.post("/admin/osn_provider/partner/add/", {"name": "shop"})
    assert "already exists" in again.text
    partner = holder_of(provider.Partner, first)
    second = secret_from(page_of(partner, "renew"))
    assert holder_of(provider.Partner, first) is None
    assert holder_of(provider.Partner, second) == partner
    console.post(page_of(partner, "revoke"))
    assert holder_of(provider.Partner, second) is None


def test_pairing_checks_the_credential_and_never_shows_it(console, unstarted):
    console.post("/admin/pairing/unpair/")
    assert "Not paired" in console.get("/admin/").text
    credential = CREDENTIAL.search(
        console.post(page_of(provider.Partner.objects.get(), "renew")).text
    )[0]
    form = {"url": "https://social.example", "credential": credential}
    for field, wrong in (("url", "http://social.example"), ("credential", f"x{credential}")):
        reply = console.post("/admin/pairing/pair/", form | {field: wrong})
        assert list(reply.context["form"].errors) == [field]
        assert not CREDENTIAL.search(reply.text)
        assert not Provider.objects.exists()
    page = console.post("/admin/pairing/pair/", form, follow=True).text
    assert "Paired with https://social.example" in page
    assert credential.partition(":")[0] not in page + console.get("/admin/pairing/pair/").text


def test_limits_are_checked_saved_and_logged(console, unstarted):
    url = page_of(provider.Partner.objects.get(), "edit")
    assert resend(console, url, period_days=0).context["form"].errors
    resend(console, url, exchanges_per_partner=0)
    resend(console, "/admin/pairing/edit/", daily_epsilon=7)
    assert "paused" in console.get("/admin/osn_provider/partner/").text
    assert Provider.objects.get().daily_epsilon == 7
    logged = AuditEntry.objects.filter(event="limits changed").order_by("pk")
    assert logged[0].details == {"exchanges_per_partner": "0"}
    assert logged[1].details["daily_epsilon"] == 7


def test_both_consoles_follow_an_exchange_and_a_withdrawal(console, world):
    jobs = Job.objects.count()
    assert "pending" in console.get("/admin/lists/?user_id=new-jazz").text
    assert (Exchange.objects.count(), Job.objects.count()) == (0, jobs)

    world.ask("new-jazz")
    assert statuses(console, "recommender") == ["pending"]
    world.settle()
    assert statuses(console, "recommender") == ["ready"]
    assert statuses(console, "osn_provider") == ["summed"]
    assert "a:new-jazz" in console.get("/admin/osn_provider/charge/").text
    assert "Accounts charged" in console.get(page_of(provider.Partner.objects.get(), "change")).text
    assert "a:new-jazz" in console.get("/admin/osn_provider/link/?q=s:new-jazz").text
    exported = console.post(page_of(Exchange.objects.get().user, "export")).json()
    account = provider.Account.objects.get(external_id="a:new-jazz")
    (asked,) = console.post(page_of(account, "export")).json()["exchanges"]
    assert asked["reference"] == exported["exchange"]["reference"]
    assert "Stored sketches" in console.get("/admin/pairing/").text
    assert "1 of 200,000" in console.get("/admin/osn_provider/partner/").text
    reference = Exchange.objects.get().reference
    log = console.get("/admin/ppsr_privacy/auditentry/", {"q": reference}).context["cl"]
    assert {entry.reference for entry in log.result_list} == {reference}
    steps = console.get("/admin/messages/", {"reference": reference}).context["cards"]
    entries = AuditEntry.objects.filter(reference=reference).order_by("pk")
    assert "Sent Targets" in steps[0].title
    for step, entry in zip(steps, entries, strict=True):
        assert entry.details.get("sha256", "") in step.body
    others = console.get("/admin/ppsr_privacy/auditentry/?kind=other+events&q=pair").context["cl"]
    assert [entry.event for entry in others.result_list] == ["paired"]

    console.post(page_of(provider.Link.objects.get(social_id="s:new-jazz"), "delete"))
    assert AuditEntry.objects.filter(event="consent withdrawn").exists()
    assert statuses(console, "osn_provider") == ["withdrawn"]
    client.poll_notices()
    world.exchange("new-jazz")
    assert statuses(console, "recommender") == ["refused"]
    assert not console.get("/admin/recommender/exchange/?status=ready").context["cl"].result_count

    grant = {"partner": provider.Partner.objects.get().pk, "account_id": "a:new-jazz"}
    assert (
        "no account"
        in console.post("/admin/osn_provider/link/add/", grant | {"account_id": "x"}).text
    )
    console.post("/admin/osn_provider/link/add/", grant)
    assert provider.Link.objects.filter(account__external_id="a:new-jazz").exists()


def test_epochs_are_renewed_and_keys_rotated(console, unstarted, work):
    console.post("/admin/recommender/epoch/add/")
    work("batch")
    first = Epoch.objects.get().key
    for purpose in Key.Purpose:
        before = Key.objects.filter(purpose=purpose).count()
        console.post(f"/admin/ppsr_privacy/key/rotate-{purpose}/")
        work("batch")
        assert Key.objects.filter(purpose=purpose).count() == before + 1
    assert Epoch.objects.get().key != first
