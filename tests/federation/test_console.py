import re

import pytest
from django.urls import reverse
from django.utils.html import escape

from recommender.models import Item
from tests.federation.parties import URL

pytestmark = pytest.mark.slow

MARKUP = "<script>alert(1)</script>"


def test_a_federation_is_made_shown_and_left_through_the_console(parties, admin_client):
    def page(name, *arguments, **query):
        response = admin_client.get(reverse(f"admin:{name}", args=arguments), query)
        assert response.status_code == 200
        assert MARKUP not in response.text
        return response.text

    def do(name, /, **values):
        return admin_client.post(reverse(f"admin:{name}"), values, follow=True).text

    def secret(text):
        return re.search(r"ppsr-invitation:[\w=-]+", text)[0]

    for seed, name in enumerate("ab"):
        parties.add_recommender(name)
        parties.add_users(name, seed, 400)
    assert "No graph" in page("coded-graph")
    founding = {"name": MARKUP, "url": URL, "founder": "a"}
    assert "cannot be a feature" in do("members_add", features="user_id", **founding)
    invitation = secret(do("members_add", features="age", **founding))
    with parties.acting("a"):
        Item.objects.update(title=MARKUP)
        assert "Not a member" in page("federation")
        do("federation-preview_prepare", features="age")
        parties.work()
        assert "people aged 18–24" in page("federation-preview")
        assert "at most 76% of the time" in page("federation-preview")
        assert "Joined" in do("federation_add", invitation=invitation, features="age")
    do("members_admit", name="b")
    with parties.acting("a"):
        invitation = secret(do("federation_invite", name="b"))
    with parties.acting("b"):
        do("federation_add", invitation=invitation, features="age")
    assert "Round 1 is starting" in do("members_round")
    parties.round()

    closing = parties.state.adopted.size - 1
    assert "The ledger holds" in do("members_verify")
    assert parties.state.current_uploads["b"][:12] in page("members")
    assert "<svg viewBox" in page("coded-graph")
    assert "aged" not in page("coded-graph").partition("<svg viewBox")[2].partition("</svg>")[0]
    assert "Round 1 closes: fused." in page("federation_hub_entry_change", closing)
    with parties.acting("a"):
        assert "the result of round 1" in page("federation")
        assert "earns 10 credits" in page("federation_member_entry_changelist", kind="credit")
        rounds = page("federation_member_round_changelist")
        index = re.search(r"round/(\d+)/change", rounds)[1]
        reason = parties.said("ballot")[0].votes["b"].reason
        assert escape(reason) in page("federation_member_round_change", index)
        graph = page("federation-graph")
        assert "The graph around people aged" in graph
        item = re.search(r"\?node=(\w+)", graph)[1]
        assert "liked by" in page("federation-graph", node=item)
        assert "no such feature" in page("federation-graph", node="nonsense")
        assert "in the ledger" in do("federation_dispute", upload="b", reason=MARKUP)
        assert "disputes upload" in page("federation_member_entry_changelist")
        assert "vote is in the ledger" in do("federation_expel", member="b", reason=MARKUP)
        assert "votes to expel b" in page("federation_member_entry_changelist")
        assert "Left the federation" in do("federation_leave")
    assert parties.state.active == ["b"]
