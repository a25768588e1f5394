"""Links that an operator loads or writes are in the audit log, a batch at a time."""

import pytest
from django.core.management import CommandError, call_command

from osn_provider import partners
from osn_provider.management.commands.load import Command as Load
from ppsr_party.privacy.models import AuditEntry
from ppsr_party.records import store


@pytest.fixture
def api(provider_api):
    partners.add(name="shop")
    return provider_api


def logged():
    entries = AuditEntry.objects.filter(event="links written").order_by("pk")
    return list(entries.values_list("counterpart", "details"))


def counts(created=0, replaced=0, unchanged=0):
    return {"created": created, "replaced": replaced, "unchanged": unchanged}


def links(**social_ids):
    return [{"account_id": name, "social_id": id_} for name, id_ in social_ids.items()]


def test_each_batch_has_an_entry_for_its_partner_without_ids(api):
    partners.add(name="cinema")
    api.post("links", links(ann="a", bob="b"), partner="shop")
    api.post("links", links(ann="a", bob="b2", cat="c"), partner="shop")
    api.post("links", links(ann="x"), partner="cinema")
    api.post("links", [], partner="cinema")
    assert logged() == [("shop", counts(2)), ("shop", counts(1, 1, 1)), ("cinema", counts(1))]


def test_a_refused_batch_has_none(api):
    assert api.send("POST", "links", links(ann="a", bob="a")).status_code == 400
    assert logged() == []


def test_a_file_is_one_batch_and_is_logged_only_if_it_is_stored(api, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_ROWS", 2)
    (tmp_path / "links.csv").write_text("account_id,social_id\nann,a\nbob,b\ncat,c\n")
    call_command(Load(), tmp_path, dry_run=True)
    (tmp_path / "follows.csv").write_text("follower_id,followee_id\nann,\n")
    with pytest.raises(CommandError):
        call_command(Load(), tmp_path)
    assert logged() == []
    call_command(Load(), tmp_path, skip_bad=tmp_path / "refused.txt")
    assert logged() == [("shop", counts(3))]
