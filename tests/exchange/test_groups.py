"""The stored groups, and a provider that tries to see past them with the stock code."""

from datetime import timedelta
from random import Random

import numpy as np
import pytest
from django.db.models.functions import Now

from osn_provider import consent
from osn_provider import models as provider
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.sketches import sum_rows
from ppsr_party.records.store import write_records
from recommender import tables, users
from recommender.exchange import client, decoders, epochs, groups
from recommender.exchange.models import Epoch, Member, TasteGroup
from recommender.models import Feedback, Item, User
from tests.exchange.test_sketches import with_sums


def like(pairs):
    write_records(tables.ITEMS, [{"item_id": item} for item in {item for _, item in pairs}])
    write_records(tables.FEEDBACK, [{"user_id": user, "item_id": item} for user, item in pairs])


def stored_groups():
    return {frozenset(members) for members in TasteGroup.objects.values_list("users", flat=True)}


def names(items):
    return set(Item.objects.filter(pk__in=items).values_list("external_id", flat=True))


@pytest.mark.slow
def test_no_choice_of_links_changes_a_group_its_table_or_its_row(unstarted, monkeypatch):
    source, update, seen = Random(0), groups.update, []
    like([(f"u{n}", f"i{source.randrange(20)}") for n in range(100) for _ in range(6)])
    everyone = list(User.objects.exclude(feedback=None).values_list("external_id", flat=True))

    def watched(opinions):
        shares = (grouped := update(opinions)).shares
        seen.append((stored_groups(), shares.table(np.arange(len(shares.sizes))).tolist()))
        return grouped

    monkeypatch.setattr(groups, "update", watched)
    rows = set()
    for count in (len(everyone), 1, 2, 30, 90):
        Epoch.objects.all().delete()
        TasteGroup.objects.all().delete()
        linked = source.sample(everyone, count)
        links = [{"user_id": u, "social_id": f"s:{u}" if u in linked else ""} for u in everyone]
        write_records(tables.USERS, links)
        unstarted.freeze()
        rows |= {(member.social_id, *member.row) for member in Member.objects.all()}
    assert seen == [seen[0]] * 5
    assert len(rows) == len(everyone)


def test_with_every_other_link_withdrawn_a_list_shows_only_the_victims_group(world):
    like([("jazz-0", "secret"), ("jazz-0", "rare"), ("folk-0", "rare"), ("folk-1", "rare")])
    like([("jazz-1", "as-rare"), ("folk-0", "as-rare"), ("folk-1", "as-rare")])
    write_records(tables.FEEDBACK, [{"user_id": "new-jazz", "item_id": "secret", "type": "view"}])
    consent.withdraw(provider.Link.objects.exclude(social_id__in=["s:jazz-0", "s:new-jazz"]))
    world.limit(smallest_panel=1)
    client.poll_notices()
    world.freeze()
    world.settle()
    assert Epoch.objects.get().panel_size == 2
    listed = world.exchange("new-jazz").items
    assert names(listed[:3]) == {f"jazz-album-{n}" for n in range(3)}
    assert "secret" not in names(listed)
    decoder = decoders.of(Epoch.objects.get())
    scores = dict(zip(decoder.items, decoder.coefficients.T.tolist(), strict=True))
    rare, as_rare = (Item.objects.get(external_id=name).pk for name in ("rare", "as-rare"))
    assert scores[rare] == scores[as_rare]


@pytest.mark.slow
def test_a_row_that_the_provider_kept_decrypts_to_nothing_in_the_next_epoch(world):
    member = provider.Member.objects.get(link__social_id="s:folk-0")
    key = PublicKey.from_bytes(member.epoch.modulus)
    kept = sum_rows(key, [bytes(member.row)] * 20, np.full(20, 15), [0] * 32)
    world.wire.meddle = with_sums(ciphertext=kept)
    assert world.tastes("new-jazz") == {"folk"}
    users.erase(User.objects.filter(external_id="folk-0"))
    world.freeze()
    world.settle()
    exchange = world.exchange("new-jazz")
    assert not exchange.items
    assert not exchange.sketch


@pytest.mark.slow
def test_a_provider_cannot_keep_an_epoch_in_use_by_never_taking_in_the_next(world):
    old = Epoch.objects.get()
    world.wire.meddle = lambda step, body, deliver: (503, b"") if step == "chunks" else deliver()
    world.freeze()
    for days, serving in ((13, old), (15, None)):
        Epoch.objects.filter(pk=old.pk).update(created_at=Now() - timedelta(days=days))
        epochs.renew_if_due()
        assert epochs.serving() == serving
    assert world.exchange("new-jazz").items is None
    world.wire.meddle = None
    assert world.tastes("new-jazz") == {"jazz"}


def test_groups_outlive_an_epoch_and_lose_whoever_is_erased(unstarted, train):
    unstarted.freeze()
    before, gone = stored_groups(), User.objects.get(external_id="jazz-0").pk
    # The same tastes would be grouped in the same way afresh, so half of each change theirs.
    Feedback.objects.filter(user__external_id__regex="[02468]$").delete()
    like([(f"{taste}-{n}", "blues") for taste in ("jazz", "folk") for n in range(0, 24, 2)])
    users.erase(User.objects.filter(pk=gone))
    User.objects.update(social_id="")
    Epoch.objects.all().delete()
    train()
    assert stored_groups() == {group - {gone} for group in before}


@pytest.mark.slow
def test_there_is_no_epoch_until_forty_users_like_something(world):
    assert groups.why_no_epoch() == ""
    Feedback.objects.filter(user__external_id__regex=r"jazz-[0-8]$").update(type="rating", value=1)
    world.freeze()
    assert not Epoch.objects.exists()
    assert "It takes 40 users" in groups.why_no_epoch()
    assert "So far there are 39." in groups.why_no_epoch()
    like([("unlinked", "jazz-album-0")])
    assert groups.why_no_epoch() == ""
    world.freeze()
    assert world.tastes("new-folk") == {"folk"}
