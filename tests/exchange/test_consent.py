"""Granting and withdrawing consent, and erasing or exporting one person."""

import json
from datetime import timedelta

import pytest
from django.db.models.functions import Now

from osn_provider import consent, partners
from osn_provider import models as provider
from osn_provider import network as social
from osn_provider import retention as provider_retention
from osn_provider.exchange import panels
from ppsr.exchange.sketches import sum_rows
from ppsr_party.privacy.models import AuditEntry
from recommender import retention
from recommender.exchange import client
from recommender.exchange.direct import preferences
from recommender.exchange.models import Epoch, Exchange, Member
from recommender.models import Erasure, Feedback, ModelVersion, User
from tests.exchange.conftest import provider_request


@pytest.fixture
def network(api):
    def call(method, route, body=None):
        response = provider_request(method, f"/api/v1/{route}", api.key, json.dumps(body))
        assert response.status_code < 300, response.content
        return response.content and response.json()

    return call


def weight_of(position):
    target = provider.Link.objects.get(social_id="s:new-jazz").account_id
    (weights,) = panels.weights_for(
        [target],
        provider.Epoch.objects.get(),
        social.current(provider.Partner.objects.get()),
    )
    return weights[position]


def test_each_partner_gets_its_own_lasting_id(unstarted, network):
    partners.add(name="rival")
    ids = [
        network("POST", "consent", {"account_id": "ada", "partner": name})["social_id"]
        for name in ("shop", "rival", "shop")
    ]
    assert ids[0] == ids[2] != ids[1]
    network("DELETE", "links?account_id=ada&partner=shop")
    assert provider.Link.objects.get(account__external_id="ada").social_id == ids[1]
    again = network("POST", "consent", {"account_id": "ada", "partner": "shop"})
    assert again["social_id"] not in ids
    events = AuditEntry.objects.filter(event__startswith="consent", counterpart="shop")
    assert [entry.event[8:] for entry in events.order_by("pk")] == [
        "granted",
        "withdrawn",
        "granted",
    ]


@pytest.mark.parametrize("route", ["links", "accounts"])
def test_a_withdrawn_account_is_at_once_no_neighbour_and_no_target(either, network, route):
    position = Member.objects.get(social_id="s:jazz-3").position
    assert weight_of(position) > 0
    network("DELETE", f"{route}?account_id=a:jazz-3")
    assert not provider.Member.objects.filter(position=position).exists()
    assert weight_of(position) == 0
    either.ask("jazz-3")
    either.settle()
    assert User.objects.get(external_id="jazz-3").social_id == ""
    assert either.exchange("jazz-3").refusal == "not_linked"
    assert either.tastes("new-jazz") == {"jazz"}


@pytest.mark.parametrize("next_contact", ["exchange", "beat"])
def test_the_recommender_drops_the_list_at_the_next_contact(world, network, api, next_contact):
    world.exchange("new-jazz")
    network("DELETE", "links?account_id=a:new-jazz")
    if next_contact == "beat":
        client.poll_notices()
    else:
        assert world.exchange("new-folk").items
    assert not Exchange.objects.filter(user__external_id="new-jazz").exists()
    assert api.records("users", user_id="new-jazz")[0]["social_id"] == ""
    answer = api.get("recommendations", user_id="new-jazz")
    assert answer["social"] == "not_linked"
    assert "social" not in {item["source"] for item in answer["items"]}
    assert world.wire.of("notices")[-1].response.json()["exchanges"] == []


def test_withdrawing_during_an_exchange_stops_it(direct):
    def withdraw_first(step, body, deliver):
        if step == "ranking":
            consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
        return deliver()

    direct.wire.meddle = withdraw_first
    assert direct.exchange("new-jazz").refusal == "not_linked"


@pytest.mark.parametrize("how", ["erased", "unlinked"])
def test_a_user_who_leaves_counts_in_no_later_exchange(either, api, how):
    position = Member.objects.get(social_id="s:jazz-3").position

    def held():
        epoch = Epoch.objects.get()
        if epoch.method == "direct":
            return preferences(epoch)[[position]].sum()
        return len(Member.objects.get(position=position).row)

    assert held() in (3, 32)
    if how == "erased":
        api.delete("users", user_id="jazz-3")
    else:
        api.post("users", [{"user_id": "jazz-3", "social_id": ""}])
    assert held() == 0

    def check_row_is_gone(step, body, deliver):
        assert step == "notices" or not provider.Member.objects.filter(position=position).exists()
        return deliver()

    either.wire.meddle = check_row_is_gone
    assert either.tastes("new-jazz") == {"jazz"}
    assert Member.objects.count() == provider.Member.objects.count() == 47


@pytest.mark.slow
def test_a_user_who_is_erased_while_their_chunk_travels_is_removed_too(unstarted, api):
    def erase_first(step, body, deliver):
        if step == "chunks":
            api.delete("users", user_id="jazz-3")
            client.poll_notices()
        return deliver()

    unstarted.wire.meddle = erase_first
    unstarted.freeze()
    unstarted.settle()
    assert provider.Member.objects.count() == 47


def test_models_from_before_an_erasure_are_gone_by_the_deadline(api, train, work):
    api.post("items", [{"item_id": "i"}])
    api.post("feedback", [{"user_id": name, "item_id": "i"} for name in ("leaver", "stayer")])
    old = {train().result["version"] for _ in range(2)}
    api.delete("users", user_id="leaver")

    def versions_after(days):
        Erasure.objects.update(at=Now() - timedelta(days=days))
        retention.forget_erased()
        work("batch")
        return set(ModelVersion.objects.values_list("pk", flat=True))

    assert versions_after(days=1) == old
    (new,) = versions_after(days=4) - old
    assert versions_after(days=6.99) == {new}
    assert ModelVersion.objects.get().is_live
    assert not Erasure.objects.exists()


def test_the_deadline_holds_even_if_no_training_gets_done(api, train):
    api.post("items", [{"item_id": "i"}])
    api.post("feedback", [{"user_id": name, "item_id": "i"} for name in ("leaver", "stayer")])
    train()
    api.delete("users", user_id="leaver")
    Erasure.objects.update(at=Now() - timedelta(days=6.99))
    retention.forget_erased()
    assert not ModelVersion.objects.exists()
    assert api.ids() == ["i"]


def test_an_export_holds_one_persons_data_and_nobody_elses(world, network, api):
    world.exchange("jazz-3")
    shown = api.ids(user_id="jazz-3", n=2)
    user = api.get("users/export", user_id="jazz-3")
    assert user["users"] == [{"user_id": "jazz-3", "social_id": "s:jazz-3"}]
    assert [row["user_id"] for row in user["feedback"]] == ["jazz-3"] * 3
    assert sorted(user["social_list"][:3]) == [f"jazz-album-{n}" for n in range(3)]
    assert (user["in_panel"], user["answers"][0]["items"]) == (True, shown)
    assert "sent Targets" in [entry["event"] for entry in user["audit_log"]]
    assert len(user["sketch"]) == len(user["panel_row"]) == 32

    account = network("GET", "accounts/export?account_id=a:jazz-3")
    assert account["links"] == [{"partner": "shop", "social_id": "s:jazz-3"}]
    assert [(row["partner"], row["amount"]) for row in account["charges"]] == [("shop", 9)]
    assert {row["follower_id"] for row in account["follows"]} == {"a:jazz-3"}
    assert api.send("GET", "users/export", user_id="nobody").status_code == 404


def test_withdrawals_still_cross_after_the_agreement_ends_or_its_limits_shrink(world):
    world.exchange("new-jazz")
    world.limit(expires_at=Now(), list_days=1, period_days=1)
    provider.Exchange.objects.update(created_at=Now() - timedelta(days=10))
    provider_retention.prune()
    consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
    client.poll_notices()
    assert not Exchange.objects.exists()


def test_lists_outlive_a_revoked_credential_by_a_day_at_most(world):
    world.exchange("new-jazz")
    partners.revoke(provider.Partner.objects.all())
    client.poll_notices()
    assert Exchange.objects.filter(expires_at__lte=Now() + timedelta(days=1)).exists()


def test_erasure_reaches_the_panel_and_facts(world, api):
    about_an_item = {"head": "jazz-album-0", "relation": "by", "tail": "a band"}
    api.post("facts", [about_an_item, {"head": "jazz-3", "relation": "owns", "tail": "a boat"}])
    api.delete("users", user_id="jazz-3")
    assert not Member.objects.filter(social_id="s:jazz-3").exists()
    assert api.records("facts") == [about_an_item]


def test_the_provider_discards_an_epoch_that_the_recommender_no_longer_holds(world):
    provider.Epoch.objects.update(created_at=Now() - timedelta(hours=1))
    client.poll_notices()
    assert provider.Epoch.objects.get().state == "serving"
    Feedback.objects.all().delete()
    world.freeze()
    client.poll_notices()
    world.settle()
    assert not provider.Member.objects.exists()


@pytest.mark.slow
@pytest.mark.parametrize("route", ["links", "accounts"])
def test_a_withdrawal_before_any_exchange_unlinks_the_user(world, network, api, route):
    network("DELETE", f"{route}?account_id=a:jazz-3")
    client.poll_notices()
    assert api.records("users", user_id="jazz-3")[0]["social_id"] == ""
    assert not provider.Withdrawal.objects.exists()
    world.freeze()
    world.settle()
    assert b"jazz-3" not in world.wire.of("chunks")[-1].body
    assert "jazz" not in str(list(AuditEntry.objects.values()))


def test_an_id_that_is_linked_again_before_the_partner_hears_stays_linked(unstarted, network, api):
    network("DELETE", "links?account_id=a:jazz-3")
    network("POST", "links", [{"account_id": "a:jazz-3", "social_id": "s:jazz-3"}])
    client.poll_notices()
    assert api.records("users", user_id="jazz-3")[0]["social_id"] == "s:jazz-3"


def test_withdrawing_while_a_sketch_is_made_keeps_it_from_leaving(world, monkeypatch):
    def withdraw_first(*arguments):
        consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
        return sum_rows(*arguments)

    monkeypatch.setattr("osn_provider.exchange.sketches.sum_rows", withdraw_first)
    assert world.exchange("new-jazz").refusal == "not_linked"


@pytest.mark.parametrize("account", ["a:jazz-3", "someone else"])
def test_one_social_id_for_two_partners_is_refused(unstarted, api, account):
    partners.add(name="rival")
    links = json.dumps([{"account_id": account, "social_id": "s:jazz-3"}])
    response = provider_request("POST", "/api/v1/links?partner=rival", api.key, links)
    assert "another account_id or partner" in response.json()["errors"][0]["detail"]
    assert provider.Link.objects.filter(social_id="s:jazz-3").count() == 1
