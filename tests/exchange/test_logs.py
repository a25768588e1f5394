"""Both parties log every message and every refusal alike."""

from collections import defaultdict

import pytest
from django.db.models.functions import Now

from osn_provider import consent
from osn_provider import models as provider
from osn_provider.exchange import views
from ppsr_party.privacy.models import AuditEntry
from recommender.exchange import client

pytestmark = pytest.mark.slow

MIRRORED = {"sent": "received", "received": "sent", "refused": "was refused"}


def assert_logs_agree(*, refusals):
    ours, theirs = defaultdict(list), defaultdict(list)
    for entry in AuditEntry.objects.order_by("pk"):
        verb, space, kind = entry.event.partition(" ")
        if entry.counterpart == "shop" and verb in MIRRORED:
            theirs[entry.reference].append((MIRRORED[verb] + space + kind, entry.details))
        elif verb in MIRRORED or entry.event == "was refused":
            ours[entry.reference].append((entry.event, entry.details))
    assert ours == theirs
    codes = AuditEntry.objects.filter(event="refused").values_list("details__code", flat=True)
    assert set(codes) == refusals


def test_refused_exchanges_and_epochs(either, api):
    either.limit(exchanges_per_target=1)
    for _ in range(2):
        either.exchange("new-jazz")
    api.post("users", [{"user_id": "liar", "social_id": "made-up"}])
    provider.Epoch.objects.all().delete()
    assert either.exchange("new-folk").items
    either.limit(smallest_panel=48)
    either.exchange("jazz-1")
    either.freeze()
    either.settle()
    either.limit(expires_at=Now())
    either.exchange("jazz-2")
    assert_logs_agree(
        refusals={
            "target_quota",
            "not_linked",
            "unknown_epoch",
            "panel_too_small",
            "agreement_expired",
        }
    )


def test_a_spent_budget_withdrawals_endings_and_steps_that_are_asked_about_again(
    world, api, monkeypatch
):
    finished, slow = views._finished, iter([True])
    monkeypatch.setattr(views, "_finished", lambda job: None if next(slow, 0) else finished(job))
    world.limit(target_budget=9)
    for _ in range(2):
        world.exchange("new-jazz")
    assert world.wire.of("sketches")[0].response.status_code == 202
    consent.withdraw(provider.Link.objects.filter(social_id="s:new-jazz"))
    api.delete("users", user_id="jazz-1")
    client.poll_notices()
    assert_logs_agree(refusals={"target_budget"})

    # Once there is no more news, the polls add nothing.
    client.poll_notices()
    before = AuditEntry.objects.count()
    client.poll_notices()
    assert AuditEntry.objects.count() == before


def test_a_refused_exchange_is_in_both_exports_of_its_target(world, api):
    world.limit(exchanges_per_partner=0)
    world.exchange("new-jazz")
    ours = api.get("users/export", user_id="new-jazz")["audit_log"]
    theirs = consent.export(provider.Account.objects.get(external_id="a:new-jazz"))["audit_log"]
    assert [each["event"] for each in ours][:3] == [
        "sent Targets",
        "received Sketches",
        "was refused",
    ]
    assert [each["event"] for each in theirs] == ["received Targets", "sent Sketches", "refused"]
