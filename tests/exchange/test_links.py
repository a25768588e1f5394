"""A link has one user. It can move to another, and when it ends here, it ends at the provider."""

import random
from importlib import import_module

import httpx
import pytest
from django.core.management import CommandError
from django.db import IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now

from osn_provider import consent, partners
from osn_provider import models as provider
from ppsr.exchange import messages
from ppsr_party.privacy.models import AuditEntry
from ppsr_party.records import store
from ppsr_party.records.faults import Faults
from recommender import tables, users
from recommender.exchange import client
from recommender.exchange.models import EndedLink, Exchange, Member
from recommender.models import User
from tests.admin.conftest import console, operator, page_of, resend  # noqa: F401
from tests.backups import run


def rows(**links):
    return [{"user_id": user_id, "social_id": link} for user_id, link in links.items()]


def stored():
    return dict(User.objects.values_list("external_id", "social_id"))


def users_file(folder, **links):
    path = folder / "users.csv"
    path.write_text("user_id,social_id\n" + "".join(f"{u},{s}\n" for u, s in links.items()))
    return path


def test_a_second_user_is_refused_the_link_in_every_way(api, console, tmp_path):  # noqa: F811
    api.post("users", rows(ann="x", bob="", cy=""))
    for batch, row in ((rows(dee="y", bob="x"), 1), (rows(bob="z", cy="z"), 1)):
        reply = api.send("POST", "users", batch)
        (error,) = reply.json()["errors"]
        assert (reply.status_code, error["row"], error["field"]) == (400, row, "social_id")
        assert "already belongs to another user" in error["detail"]
    with pytest.raises(CommandError):
        run("load", users_file(tmp_path, dee="y", bob="x"))
    form = resend(console, page_of(User.objects.get(external_id="bob"), "edit"), social_id="x")
    assert "already belongs to another user" in form.context["form"].errors["social_id"][0]
    with pytest.raises(IntegrityError), transaction.atomic():
        User.objects.filter(external_id="bob").update(social_id="x")
    assert stored() == {"ann": "x", "bob": "", "cy": ""}


def test_a_stale_file_does_not_end_many_links_unless_it_is_told_to(database, tmp_path, monkeypatch):
    monkeypatch.setattr("recommender.management.commands.load.FEW_LINKS", 1)
    before = {"ann": "x", "bob": "y", "cy": "z"}
    store.write_records(tables.USERS, rows(**before))
    # Since this export, Ann has linked and Bob has linked anew. Cy's link only moves.
    path = users_file(tmp_path, ann="", bob="old", cy="", dee="z")
    for options in ([], ["--dry-run"], ["--skip-bad", tmp_path / "bad.csv"]):
        with pytest.raises(CommandError, match=r"end 2 links.*ann.*bob.*--end-links"):
            run("load", path, *options)
    assert "It would end 2 links" in run("load", path, "--end-links", "--dry-run")
    assert (stored(), EndedLink.objects.count()) == (before, 0)

    assert "It ended 2 links" in run("load", path, "--end-links")
    assert stored() == {"ann": "", "bob": "old", "cy": "", "dee": "z"}
    assert EndedLink.objects.count() == 2
    assert "link" not in run("load", users_file(tmp_path, ann="", cy="z", dee=""))
    assert "It ended 1 link" in run("load", users_file(tmp_path, cy=""))


@pytest.mark.parametrize("chunk_rows", [1, 3, 100])
def test_any_rearrangement_is_taken_and_a_refused_row_changes_nothing(
    database, monkeypatch, chunk_rows
):
    monkeypatch.setattr(store, "CHUNK_ROWS", chunk_rows)
    chance, names, ids = random.Random(chunk_rows), list("abcdef"), ["", "", *"uvwxyz"]
    store.write_records(tables.USERS, rows(**dict.fromkeys(names, "")))
    for _ in range(6):
        before = stored()
        wanted = dict(zip(chance.sample(names, 6), chance.sample(ids, 6), strict=True))
        outcome = store.write_records(tables.USERS, rows(**wanted))
        assert stored() == wanted
        assert outcome.updated == len(wanted.items() - before.items())

        clashing, faults = {name: chance.choice(ids) for name in chance.sample(names, 5)}, Faults()
        store.write([store.Batch(tables.USERS, enumerate(rows(**clashing)))], skipped=faults)
        refused = {list(clashing)[fault.row] for fault in faults.listed}
        assert stored() == wanted | {u: link for u, link in clashing.items() if u not in refused}
        assert all(clashing[name] in stored().values() for name in refused)


@pytest.mark.slow
def test_of_the_users_who_share_a_stored_link_the_first_keeps_it(database):
    with transaction.atomic():
        executor = MigrationExecutor(connection)
        (name,) = (n for _, n in executor.loader.disk_migrations if n.endswith("_mending"))
        migration = executor.loader.get_migration("recommender", name)
        with connection.cursor() as cursor:
            cursor.execute("DROP INDEX one_user_for_each_social_id")
        for user_id, link in {"first": "x", "second": "x", "third": "x", "other": "y"}.items():
            user = User.objects.create(external_id=user_id, social_id=link)
            Exchange.objects.create(user=user, social_id=link, items=[1], expires_at=Now())
        state = executor.loader.project_state()
        with connection.schema_editor() as editor:
            for operation in migration.operations[-2:]:
                operation.database_forwards("recommender", editor, state, state)
    assert stored() == {"first": "x", "second": "", "third": "", "other": "y"}
    assert sorted(Exchange.objects.values_list("social_id", flat=True)) == ["x", "y"]
    logged = AuditEntry.objects.filter(event="shared link cleared").values("subject")
    assert {user.external_id for user in User.objects.filter(pk__in=logged)} == {"second", "third"}
    assert not EndedLink.objects.exists()


@pytest.mark.slow
def test_the_panels_row_of_a_shared_link_is_emptied_and_the_provider_told(direct):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("DROP INDEX one_user_for_each_social_id")
        User.objects.create(external_id="twin", social_id="s:jazz-0")
        cursor.execute(import_module("recommender.migrations.0011_mending").UNSHARE_LINKS)
        with connection.schema_editor() as editor:
            editor.add_constraint(User, User._meta.constraints[-1])
    emptied = Member.objects.get(social_id="")
    assert (emptied.columns, emptied.epoch.departures) == ([], 1)
    client.poll_notices()
    with_rows = set(provider.Member.objects.values_list("link__social_id", flat=True))
    assert at_provider() - with_rows == {"s:jazz-0", "s:new-jazz", "s:new-folk"}


def at_provider():
    return set(provider.Link.objects.values_list("social_id", flat=True))


@pytest.mark.slow
def test_however_a_link_ends_here_it_ends_at_the_provider_after_an_outage(
    world,
    api,
    console,  # noqa: F811
    tmp_path,
):
    world.exchange("jazz-0")
    before, charges = at_provider(), provider.Charge.objects.count()
    world.wire.meddle = lambda *_: (502, b"")
    api.post("users", [{"user_id": "jazz-0", "social_id": ""}])
    api.post("users", [{"user_id": "jazz-1", "social_id": "another"}])
    run("load", users_file(tmp_path, **{"jazz-2": ""}))
    resend(console, page_of(User.objects.get(external_id="jazz-3"), "edit"), social_id="")
    api.delete("users", user_id="jazz-4")
    resend(console, page_of(User.objects.get(external_id="jazz-5"), "delete"))
    users.merge("jazz-6", "jazz-7")
    ended = {f"s:jazz-{n}" for n in range(7)}
    for model in (Exchange, Member):
        assert not model.objects.filter(social_id__in=ended).exists()
    client.poll_notices()
    assert at_provider() == before

    def lose_reply(step, body, deliver):
        answer = deliver()
        if step == "endings" and len(world.wire.of(step)) == 1:
            raise httpx.ReadError("lost")
        return answer

    world.wire.meddle = lose_reply
    world.limit(expires_at=Now())
    client.poll_notices()
    client.poll_notices()
    assert at_provider() == before - ended
    assert not EndedLink.objects.exists()
    assert AuditEntry.objects.filter(event="link ended by the partner").count() == 7
    assert provider.Charge.objects.count() == charges
    assert stored()["jazz-1"] == "another"
    assert b"jazz" not in world.wire.of("endings")[0].body


@pytest.mark.slow
def test_a_link_that_is_set_again_or_moved_stays_and_takes_its_list_along(world, api):
    lists = {name: world.exchange(name).items for name in ("new-jazz", "new-folk", "jazz-1")}
    before, charges = at_provider(), provider.Charge.objects.count()
    api.post("users", rows(**{"new-jazz": "s:new-folk", "new-folk": "s:new-jazz"}))
    users.merge("jazz-1", "member")
    api.post("users", rows(**{"jazz-2": ""}))
    store.write_records(tables.USERS, rows(**{"jazz-2": "s:jazz-2"}))
    store.write_records(tables.USERS, rows(**{"heir": "s:jazz-3", "jazz-3": ""}))
    client.poll_notices()
    world.settle()
    assert (at_provider(), provider.Charge.objects.count()) == (before, charges)
    assert dict(Exchange.objects.values_list("user__external_id", "items")) == {
        "new-jazz": lists["new-folk"],
        "new-folk": lists["new-jazz"],
        "member": lists["jazz-1"],
    }
    assert stored()["member"] == "s:jazz-1"
    in_panel = Member.objects.filter(social_id__in=["s:jazz-1", "s:jazz-3"])
    assert [member.social_id for member in in_panel] == ["s:jazz-1"]


def test_a_partner_cannot_end_anothers_links(unstarted, api):
    api.post("users", rows(**{"jazz-0": ""}))
    endings = messages.Endings(version=2, links=[EndedLink.objects.get().digest])
    rival = partners.add(name="rival").partition(":")[0]
    assert unstarted.put("endings", endings, rival).status_code == 204
    assert "s:jazz-0" in at_provider()


@pytest.mark.slow
def test_a_link_that_ended_during_an_outage_ends_at_the_provider_after_a_restore(
    unstarted, api, tmp_path
):
    run("backup", tmp_path / "both")
    api.post("users", rows(**{"jazz-0": ""}))
    api.delete("users", user_id="jazz-1")
    run("restore", tmp_path / "both", "--replace")
    client.poll_notices()
    assert not at_provider() & {"s:jazz-0", "s:jazz-1"}


@pytest.mark.slow
def test_an_id_that_the_provider_replaces_ends_here_also_after_a_restore(world, tmp_path):
    def has_ended():
        holders = (provider.Link, User, Exchange, Member)
        is_held = any(model.objects.filter(social_id="s:jazz-0").exists() for model in holders)
        has_row = provider.Member.objects.filter(link__account__external_id="a:jazz-0").exists()
        return not is_held and not has_row

    world.exchange("jazz-0")
    run("backup", tmp_path / "both")
    members = provider.Member.objects.count()
    batch = [
        {"account_id": "a:jazz-0", "social_id": "another"},
        {"account_id": "a:jazz-1", "social_id": "s:jazz-1"},
    ]
    store.write_records(consent.links_of(provider.Partner.objects.get()), batch)
    client.poll_notices()
    assert has_ended()
    assert at_provider() >= {"another", "s:jazz-1"}
    assert provider.Member.objects.count() == members - 1

    run("restore", tmp_path / "both", "--replace")
    assert has_ended()
    assert stored()["jazz-1"] == "s:jazz-1"
