"""An erasure reaches the console's uploads, exports and refused rows."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from osn_provider import consent
from osn_provider import tables as social
from osn_provider.management.commands import load as provider_load
from osn_provider.models import Account
from ppsr_party.records import queries, store, transfers
from ppsr_party.records.models import Transfer, TransferChunk
from recommender import users
from recommender.models import Item, User
from tests.admin.conftest import Dashboard, page_of
from tests.admin.test_files import FILES, download, upload
from tests.backups import everything
from tests.clock import let_pass
from workers.models import Job

FEEDBACK = b"user_id,item_id\nzelda,book\nbob,book\n"


@pytest.fixture(autouse=True)
def shop(api):
    api.post("items", [{"item_id": "book"}])
    api.post("users", [{"user_id": "zelda"}, {"user_id": "bob"}])


def load(console, content, table="feedback", **choices):
    transfer = upload(console, content, table)
    console.post(page_of(transfer, "match"), choices)
    return transfer


def export(console):
    console.post(f"{FILES}export-all/")
    return Transfer.objects.latest("pk")


def exported_users(console, transfer):
    archive = zipfile.ZipFile(io.BytesIO(download(console, transfer)))
    assert {each.external_attr >> 16 & 0o777 for each in archive.infolist()} == {0o600}
    return [line.split(b",")[0] for line in archive.read("users.csv").splitlines()[1:]]


def is_stored_anywhere(name):
    stored = str(everything())
    return name in stored or name.encode().hex() in stored


def elsewhere(function):
    """Runs it on another connection, as a web server would while a worker is busy."""

    def run():
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result(timeout=60)


@contextmanager
def erasing(moment, name="zelda"):
    """Erases the user just before or after a job's `load` or `export` reads its rows."""

    def run(*arguments, **options):
        if moment == "before":
            elsewhere(lambda: users.erase(User.objects.filter(external_id=name)))
        try:
            call_command(*arguments, **options)
        finally:
            if moment == "after":
                elsewhere(lambda: users.erase(User.objects.filter(external_id=name)))

    with mock.patch.object(transfers, "call_command", run):
        yield


def test_exports_refused_rows_reports_and_choices_go_at_the_erasure(console, api, work):
    bad = b"user_id,item_id,type\nbob,book,like\nzelda,book,zelda\n"
    partly = load(console, bad, skip_bad="on")
    refused = load(console, bad, rename="user_id:old=zelda")
    whole = export(console)
    work("batch")
    assert b"zelda" in download(console, partly)
    assert "zelda" in console.get(page_of(refused, "change")).text
    assert b"zelda" in exported_users(console, whole)

    api.delete("users", user_id="zelda")
    assert not is_stored_anywhere("zelda")
    assert not TransferChunk.objects.exists()
    for transfer in (partly, refused, whole):
        assert "erased" in console.get(page_of(transfer, "change")).text
        assert console.post(page_of(transfer, "download")).status_code == 302
    assert "2 rows, 1 created" in console.get(page_of(partly, "change")).text


def test_someone_who_is_only_in_a_file_goes_too(console, api):
    upload(console, b"user_id\nyorick\n", "users")
    api.delete("users", user_id="yorick")
    assert not is_stored_anywhere("yorick")


def test_an_upload_that_was_waiting_is_not_loaded_and_says_why(console, api, work):
    dashboard = Dashboard(console)
    unmatched, queued = upload(console, FEEDBACK, "feedback"), load(console, FEEDBACK)
    api.delete("users", user_id="zelda")
    # A page that was open, and a request that had read the row before the erasure.
    console.post(page_of(unmatched, "match"), {"set": "user_id=zelda"})
    transfers.start_load(unmatched, ["--set=user_id=zelda"])
    work("batch")
    assert not is_stored_anywhere("zelda")
    for transfer in (unmatched, queued):
        page = console.get(page_of(transfer, "change")).text
        assert "Nothing in it was stored" in page
        assert page_of(transfer, "match") not in page

    step = dashboard.about("An erasure deleted 2 uploads").step
    assert page_of(queued, "change") in console.get(step.url).text
    for transfer in (unmatched, queued):
        console.post(page_of(transfer, "delete"))
    assert dashboard.is_well()


@pytest.mark.parametrize(
    ("moment", "name", "content"),
    [
        ("before", "zelda", FEEDBACK),
        # The load has made this user, whom the erasure cannot see yet.
        ("after", "yorick", b"user_id,item_id\nyorick,book\n"),
        ("after", "yorick", b"user_id,item_id,type\nyorick,book,yorick\n"),
    ],
)
def test_a_load_that_is_running_brings_nobody_back(console, work, moment, name, content):
    transfer = load(console, content)
    with erasing(moment, name):
        work("batch")
    assert not is_stored_anywhere(name)
    assert "Nothing in it was stored" in console.get(page_of(transfer, "change")).text


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_export_that_is_running_starts_again(console, work, moment):
    transfer = export(console)
    with erasing(moment):
        work("batch")
    assert not TransferChunk.objects.exists()
    assert "starts again" in console.get(page_of(transfer, "change")).text
    let_pass(minutes=1)
    work("batch")
    assert exported_users(console, transfer) == [b"bob"]


def test_an_export_waits_for_an_erasure_that_has_not_committed(console, work):
    def export_impatiently():
        with queries.writing(patience="50ms"):
            transfers._begin_export(0)

    with transaction.atomic():
        users.erase(User.objects.filter(external_id="zelda"))
        with pytest.raises(Exception, match="lock timeout"):
            elsewhere(export_impatiently)
    elsewhere(export_impatiently)


def test_a_download_that_is_under_way_stops(console, api, work, monkeypatch):
    monkeypatch.setattr(transfers, "CHUNK_BYTES", 256)
    transfer = export(console)
    work("batch")
    pieces = transfers.content(transfer, is_result=True)
    next(pieces)
    api.delete("users", user_id="zelda")
    with pytest.raises(CommandError, match="has been deleted"):
        next(pieces)


def test_a_merge_costs_no_file_until_the_person_is_erased(console, api, work):
    whole = export(console)
    work("batch")
    waiting = upload(console, FEEDBACK, "feedback")
    api.post("users/merge", {"from": "zelda", "into": "bob"})
    assert b"zelda" in exported_users(console, whole)
    assert b"".join(transfers.content(waiting, is_result=False)) == FEEDBACK
    api.delete("users", user_id="bob")
    assert not is_stored_anywhere("zelda")


def test_a_catalogue_and_a_queued_export_are_spared(console, api, work):
    load(console, b"item_id\nfilm\n", "items", set="title=New")
    whole = export(console)
    api.delete("users", user_id="zelda")
    work("batch")
    assert Item.objects.get(external_id="film").title == "New"
    assert exported_users(console, whole) == [b"bob"]


def test_at_the_provider(console, work, monkeypatch):
    monkeypatch.setattr(transfers, "load_command", provider_load.Command)
    store.write_records(social.ACCOUNTS, [{"account_id": "yorick"}])
    load(console, b"follower_id,followee_id\nyorick,\n", "follows", skip_bad="on")
    work("exchange")
    upload(console, b"post_id,account_id,text\n1,yorick,Alas\n", "posts")
    assert TransferChunk.objects.count() == 2
    consent.erase(Account.objects.all())
    assert not is_stored_anywhere("yorick")


@pytest.mark.slow
def test_a_load_that_was_queued_before_the_upgrade_keeps_its_options(console, work):
    transfer = load(console, b"item_id\nfilm\n", "items")
    call_command("migrate", "ppsr_records", "0003", verbosity=0)
    Job.objects.update(
        arguments={"pk": transfer.pk, "arguments": ["--table=items", "--set=title=T"]}
    )
    call_command("migrate", verbosity=0)
    assert Job.objects.get().arguments == {"pk": transfer.pk}
    work("batch")
    assert Item.objects.get(external_id="film").title == "T"
