"""Every way in which a reading ends, what goes with it, and what must not end one."""

import json
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.http import HttpResponse
from django.utils import timezone

from osn_provider import consent, partners
from osn_provider.connections import attempt_models, visits
from osn_provider.connections.attempt_models import Attempt
from osn_provider.connections.models import Agreement, Wording
from osn_provider.mastodon import readings, storing
from osn_provider.mastodon.models import Reading, Revocation
from osn_provider.mastodon.storing import UNKNOWN_AUTHOR
from osn_provider.models import Account, Charge, Link, Partner, Withdrawal
from osn_provider.sign_in.identity import Identity
from osn_provider.sign_in.models import SignInServer
from ppsr_party.api.keys import digest
from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.messages import as_html, as_json
from tests.backups import run
from tests.clock import beat, let_pass

DUTIES = ("end_unused", "give_up", "sweep")


@pytest.fixture
def ada(site):
    """She has some of everything, and has not connected yet."""
    ada, stranger = site.member("ada99", follows=2), site.member("stranger")
    site.world.post(ada, "Her own words")
    site.world.favourite(ada, site.world.post(stranger, "Liked"))
    site.world.boost(ada, site.world.post(stranger, "Boosted"))
    return ada


def everything_stored():
    with connection.cursor() as cursor:
        rows = []
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT each::text FROM {table} AS each")
            rows += [row for (row,) in cursor.fetchall()]
    return "\n".join(rows)


def is_stored(text):
    stored = everything_stored()
    return text in stored or text.encode().hex() in stored


def a_week_later():
    let_pass(days=7)
    beat(DUTIES)


ENDINGS = {
    "withdrawn": lambda site, ada: consent.withdraw(Link.objects.all()),
    "erased": lambda site, ada: consent.erase(Account.objects.filter(external_id=ada.id)),
    "ended by the partner": lambda site, ada: consent.end_for_partner(
        site.shop, [digest(Link.objects.get().social_id)]
    ),
    "partner revoked": lambda site, ada: (partners.revoke(Partner.objects.all()), a_week_later()),
    "partner expired": lambda site, ada: (
        Partner.objects.update(expires_at=timezone.now()),
        a_week_later(),
    ),
    "partner deleted": lambda site, ada: (site.shop.delete(), beat(DUTIES)),
    "token revoked": lambda site, ada: (site.world.revoke(ada), site.later(days=1)),
    "account deleted": lambda site, ada: (
        site.world.revoke(site.world.accounts.pop(ada.id)),
        site.later(days=1),
    ),
    "account suspended": lambda site, ada: (setattr(ada, "is_suspended", True), site.later(days=1)),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_last_links_end_revokes_the_token_and_leaves_nothing(site, ada, ending):
    token = site.connect(ada)
    assert is_stored("Her own words")
    assert not is_stored(token)

    ENDINGS[ending](site, ada)
    site.work()
    assert token not in site.world.tokens
    assert (site.accounts(), site.posts(), Revocation.objects.count()) == (set(), {}, 0)
    assert not is_stored(ada.id)


def test_reading_goes_on_until_the_last_link_and_a_revoked_token_ends_them_all(site, ada):
    others = [Partner.objects.create(name=name, digest=name) for name in ("second", "third")]
    (token,) = {site.connect(ada, partner) for partner in (site.shop, *others)}
    site.disconnect(ada, partner=site.shop)
    assert token in site.world.tokens
    assert len(site.follows(ada)) == 2

    site.world.revoke(ada)
    site.later(days=1)
    assert (Link.objects.count(), Withdrawal.objects.count()) == (0, 3)


def test_nothing_is_read_for_a_revoked_partner_but_mending_keeps_its_members(site, ada):
    site.connect(ada)
    partners.revoke(Partner.objects.all())
    assert site.later(days=6) == []
    beat(DUTIES)
    Partner.objects.update(revoked_at=None)
    assert len(site.turn()) == 3


def drop_authorization(request):
    request.token = None


MISHAPS = {
    "an outage": lambda site: setattr(site.server, "is_down", True),
    "a proxy's page": lambda site: setattr(site.server, "intercept", lambda _: as_html("No", 401)),
    "a proxy's 401": lambda site: setattr(
        site.server, "intercept", lambda _: as_json({"error": "No"}, 401)
    ),
    "a proxy's 403": lambda site: setattr(
        site.server, "intercept", lambda _: as_json({"error": "No"}, 403)
    ),
    "a dropped header": lambda site: setattr(site.server, "intercept", drop_authorization),
    "a deleted app": lambda site: (site.world.apps.clear(), site.world.tokens.clear()),
    "frozen accounts": lambda site: [
        setattr(each, "is_frozen", True) for each in site.world.accounts.values()
    ],
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_withdraws_nobody(site, ada, mishap):
    for member in (ada, site.member("bob")):
        site.connect(member)
    before = site.follows(ada), site.posts(), site.reactions()
    MISHAPS[mishap](site)
    site.later(days=1)
    assert Link.objects.count() == Reading.objects.filter(failures=1).count() == 2
    assert (site.follows(ada), site.posts(), site.reactions()) == before


def test_a_server_for_members_only_withdraws_only_who_revoked(site, ada):
    for member in (ada, site.member("bob")):
        site.connect(member)
    site.server.is_members_only = True
    site.world.revoke(ada)
    site.later(days=1)
    assert Link.objects.get().account.external_id == "bob"


@pytest.mark.parametrize("ending", ["withdrawn", "erased"])
def test_another_members_favourite_survives_as_a_bare_id(site, ada, ending):
    bob, hers = site.member("bob"), ada.statuses[0]
    site.world.favourite(bob, hers)
    site.world.follow(bob, ada, site.world.accounts["ada990"])
    site.connect(bob)
    site.connect(ada)
    assert site.posts()[hers.id] == (ada.id, "Her own words")

    if ending == "erased":
        ENDINGS[ending](site, ada)
    else:
        site.disconnect(ada)
    assert site.posts() == {hers.id: (UNKNOWN_AUTHOR, "")}
    assert site.reactions() == {("bob", "like", hers.id)}
    followed = {"ada990"} if ending == "erased" else {"ada990", ada.id}
    assert site.accounts() == {"bob", UNKNOWN_AUTHOR, *followed}


def test_what_the_operator_fed_before_or_after_is_not_touched(site, ada, provider_api):
    hers, (liked,) = ada.statuses[0], ada.favourites
    provider_api.post("follows", [{"follower_id": ada.id, "followee_id": "fed"}])
    provider_api.post("posts", [{"post_id": hers.id, "account_id": ada.id, "text": "As fed"}])
    site.connect(ada)
    provider_api.post("follows", [{"follower_id": ada.id, "followee_id": "ada990"}])
    provider_api.post("accounts", [{"account_id": "ada991"}])
    provider_api.post("reactions", [{"account_id": ada.id, "post_id": liked.id, "type": "like"}])

    site.disconnect(ada)
    assert site.follows(ada) == {"fed", "ada990"}
    assert site.posts() == {hers.id: (ada.id, "As fed"), liked.id: (UNKNOWN_AUTHOR, "")}
    assert site.reactions() == {(ada.id, "like", liked.id)}
    assert "ada991" in site.accounts()


def test_feeding_a_post_without_its_text_does_not_keep_the_words_that_were_read(
    site, ada, provider_api
):
    hers = ada.statuses[0]
    site.connect(ada)
    provider_api.post("posts", [{"post_id": "fed", "account_id": ada.id, "text": "As fed"}])
    provider_api.post("posts", [{"post_id": id_, "account_id": ada.id} for id_ in (hers.id, "fed")])
    site.disconnect(ada)
    assert site.posts() == {hers.id: (ada.id, ""), "fed": (ada.id, "As fed")}


def test_an_account_stays_while_it_has_charges(site, ada):
    site.connect(ada)
    Charge.objects.create(partner="shop", account_id=ada.id, amount=1)
    site.disconnect(ada)
    assert site.accounts() == {ada.id}
    Charge.objects.all().delete()
    storing.sweep()
    assert site.accounts() == set()


def while_reading(site, act):
    """Acts once, between a reading's calls and its transaction."""

    def intercept(request):
        if request.path.endswith("/following"):
            site.server.intercept = lambda request: None
            act()
            connection.close()

    site.server.intercept = intercept


def test_a_reading_under_way_writes_nothing_after_the_disconnection(site, ada):
    while_reading(site, lambda: consent.withdraw(Link.objects.all()))
    site.connect(ada)
    assert (site.accounts(), site.posts()) == (set(), {})


def test_an_old_tokens_refusal_does_not_end_a_new_connection(site, ada):
    site.connect(ada)
    site.world.revoke(ada)
    while_reading(site, lambda: site.link(ada))
    site.later(days=1)
    assert (Link.objects.count(), Reading.objects.get().failures) == (1, 0)


def test_the_token_in_use_is_never_revoked_and_a_new_one_replaces_it(site, ada):
    token = site.world.issue(site.app, ada)
    readings.discard(ada.id, token)
    assert site.connect(ada) == token
    readings.discard(ada.id, token)
    site.work()
    assert (set(site.world.tokens), Revocation.objects.count()) == ({token}, 0)

    site.world.tokens["new"] = site.world.tokens[token]
    readings.start(Account.objects.get(external_id=ada.id), "new")
    site.work()
    assert set(site.world.tokens) == {"new"}


def signed_in(site, member, stage):
    """A browser that is part of the way through connecting. Returns its token."""
    token = site.world.issue(site.app, member)
    visits.begin(HttpResponse(), Identity(member.id, "@name", token), "request")
    has_agreed = stage == Attempt.Stage.AGREED
    Attempt.objects.create(
        partner=site.shop,
        reference=uuid4(),
        stage=stage,
        request_digest=digest("request"),
        account_id=member.id if has_agreed else "",
        sealed_token=attempt_models.seal("token", token if has_agreed else ""),
        expires_at=timezone.now() + timedelta(minutes=5),
    )
    return token


@pytest.mark.parametrize("stage", ["asked", "agreed"])
def test_a_discarded_token_is_not_revoked_while_its_member_is_connecting(site, ada, stage):
    token = signed_in(site, ada, stage)
    readings.discard(ada.id, token)
    site.work()
    assert token in site.world.tokens
    site.later(minutes=5)
    assert token not in site.world.tokens


def test_a_withdrawal_cancels_a_code_that_would_renew_the_link(site, ada):
    site.connect(ada)
    token = signed_in(site, ada, "agreed")
    site.disconnect(ada)
    assert not Attempt.objects.exists()
    assert token not in site.world.tokens


@pytest.mark.parametrize("has_connected", [True, False])
def test_an_erasure_ends_visits_and_attempts(site, ada, provider_api, has_connected):
    if has_connected:
        site.connect(ada)
    token = signed_in(site, ada, "agreed")
    provider_api.delete("accounts", account_id=ada.id)
    site.work()
    assert token not in site.world.tokens
    assert not is_stored(ada.id)


def test_a_revocation_outlasts_an_outage_but_not_a_week(site, ada):
    token = site.connect(ada)
    site.server.is_down = True
    site.disconnect(ada)
    assert token in site.world.tokens
    site.server.is_down = False
    site.later(minutes=5)
    assert token not in site.world.tokens

    site.server.is_down = True
    readings.discard(ada.id, "other")
    site.work()
    assert Revocation.objects.exists()
    a_week_later()
    assert not Revocation.objects.exists()


def test_a_token_goes_only_to_the_server_that_issued_it(site, ada):
    token = site.connect(ada)
    with StandIn() as other:
        SignInServer.objects.update(url=other.url, client_id="other")
        site.later(days=1)
        site.disconnect(ada)
    assert other.requests == []
    assert token not in site.world.tokens


@pytest.mark.slow
def test_a_restore_repeats_the_disconnection(site, ada, tmp_path):
    site.connect(ada)
    run("backup", tmp_path / "before")
    site.disconnect(ada)
    run("restore", tmp_path / "before", "--replace")
    site.work()
    assert (site.accounts(), Reading.objects.count(), Revocation.objects.count()) == (set(), 0, 0)


def test_the_export_has_the_reading_and_the_agreement_but_no_token(site, ada, provider_api):
    token = site.connect(ada)
    wording = Wording.objects.create(digest="d", text="The words")
    Agreement.objects.create(link=Link.objects.get(), wording=wording, agreed_at=timezone.now())
    exported = provider_api.get("accounts/export", account_id=ada.id)
    assert exported["links"][0]["agreement"]["wording"] == "The words"
    assert exported["links"][0]["agreement"]["agreed_at"]
    assert exported["reading"]["read_at"]
    assert len(exported["follows"]) == exported["reading"]["follow_count"] == 2
    assert "token" not in json.dumps(exported)
    assert token not in json.dumps(exported)


def test_what_was_read_can_be_listed_and_written_again(site, ada, provider_api):
    site.connect(ada)
    before = site.posts(), site.reactions()
    listed = {name: provider_api.records(name) for name in ("follows", "posts", "reactions")}
    site.disconnect(ada)
    for name, records in listed.items():
        provider_api.post(name, records)
    assert (site.posts(), site.reactions()) == before
