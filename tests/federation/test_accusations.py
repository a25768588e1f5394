"""Disputes, lost deposits and votes to expel, on each party's dashboard."""

import time
from types import SimpleNamespace

import pytest
from django.urls import reverse

from federation.member import membership
from ppsr_party.console import attention
from tests.admin.forms import Form

pytestmark = pytest.mark.slow

DAY = 86_400


@pytest.fixture
def warnings(parties, admin_client):
    """Each party's headlines, once it has caught up. Every one must lead to a page."""

    def of(name):
        check = "accused_members" if name == "hub" else "federation_accusations"
        with parties.acting(name):
            found = dict(attention.run(lambda permission: "federation" in permission))[check]
            assert all(admin_client.get(each.step.url).status_code == 200 for each in found)
        return " ".join(each.headline for each in found)

    def everywhere():
        parties.let_members_work()
        return {name: text for name in ["hub", *parties.members] if (text := of(name))}

    return everywhere


def days_later(days, warnings):
    with pytest.MonkeyPatch.context() as patch:
        clock = SimpleNamespace(time=lambda: time.time() + days * DAY)
        patch.setattr("federation.console.concerns.time", clock)
        return warnings()


def choices(client, operation, field):
    form = client.get(reverse(f"admin:federation_{operation}")).context["form"]
    return [value for value, _ in form.fields[field].choices]


def test_a_dispute_warns_until_the_rollback_and_the_loss_until_an_upload_is_accepted(
    parties, warnings, admin_client
):
    parties.found("abc")
    parties.round()
    assert warnings() == {}
    uploads = parties.state.current_uploads
    with parties.acting("a"):
        assert set(choices(admin_client, "dispute", "upload")) == {"", *uploads.values()}
        form = Form(admin_client, reverse("admin:federation_dispute"))
        assert "upload" in form.send(reason="None chosen").context["form"].errors
        form.send(upload=uploads["c"], reason="Bots")
        assert uploads["c"] not in choices(admin_client, "dispute", "upload")

    disputed = f"upload {uploads['c'][:12]} is disputed by a."
    told = dict.fromkeys(["hub", "b"], f"Member c's {disputed}")
    assert warnings() == told | {"c": f"This member's {disputed}"} == days_later(29, warnings)
    assert days_later(31, warnings) == {}

    with parties.acting("b"):
        membership.dispute(upload="c", reason="Bots")
    parties.round()
    lost = "has lost 50 of its deposit of 100."
    assert warnings() == {"hub": f"Member c {lost}", "c": f"This member {lost}"}
    assert days_later(31, warnings) == {}

    parties.add_users("c", seed=10, count=400)
    parties.round()
    assert warnings() == {}


def test_a_vote_to_expel_warns_for_as_long_as_it_counts(parties, warnings, admin_client):
    def vote(voter, member):
        with parties.acting(voter):
            Form(admin_client, reverse("admin:federation_expel")).send(member=member, reason="Gone")

    parties.found("abcd", users=0)
    vote("a", "d")
    told = dict.fromkeys(["hub", "b", "c"], "There is a vote to expel member d, by a.")
    assert warnings() == told | {"d": "There is a vote to expel this member, by a."}
    assert days_later(31, warnings) == {}

    with parties.acting("a"):
        membership.leave()
    assert warnings() == {}

    with parties.acting("b"):
        assert choices(admin_client, "expel", "member") == ["", "c", "d"]
    vote("b", "d")
    assert set(warnings()) == {"hub", "c", "d"}
    vote("c", "d")
    assert (warnings(), parties.state.active) == ({}, ["b", "c"])
