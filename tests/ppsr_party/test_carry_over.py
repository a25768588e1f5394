"""The carry-over file that the workers write, and what a restore makes of it."""

import stat
from datetime import timedelta
from unittest import mock

import psycopg
import pytest
from django.core.management import CommandError
from django.db import connection, transaction

from osn_provider import consent, partners
from osn_provider.models import Account, Charge, Link, Partner
from ppsr_party.api import keys
from ppsr_party.api.models import ApiKey
from ppsr_party.backups import archive, carrying, database, folder
from ppsr_party.backups.models import CarryOverFile
from ppsr_party.privacy.models import Removal
from recommender import users
from recommender.models import User
from tests.admin.conftest import Dashboard, console, operator  # noqa: F401
from tests.backups import everything, run
from tests.clock import beat, let_pass
from workers import jobs
from workers.celery import app


@pytest.fixture
def disk(api, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "REST", 0)
    settings.PPSR_CARRY_OVER_DIR = tmp_path / "other disk" / "ppsr"
    api.post("users", [{"user_id": name} for name in ("ann", "bob", "cy")])
    yield settings.PPSR_CARRY_OVER_DIR
    # A test that fails after `lose_the_database` must not fail the later ones too.
    if not database.migrations():
        run("migrate")


@pytest.fixture
def dashboard(console):  # noqa: F811
    return Dashboard(console)


def tick():
    beat("keep_current")


def removals_in(path):
    rows = {table: b"".join(pieces) for table, pieces in archive.verified(path).tables()}
    return len(rows["carried_ppsr_privacy_removal"].splitlines())


def user_ids():
    return set(User.objects.values_list("external_id", flat=True))


def lose_the_database():
    database.run(f"DROP TABLE {', '.join(everything())}")


def test_a_burst_of_erasures_is_one_private_file_that_replaces_the_last(disk, api, capfd):
    tick()
    (first,) = disk.iterdir()
    for name in ("ann", "bob"):
        api.delete("users", user_id=name)
    assert list(disk.iterdir()) == [first]

    capfd.readouterr()
    tick()
    assert capfd.readouterr().err == ""
    (second,) = disk.iterdir()
    assert removals_in(second) == 2
    assert [stat.S_IMODE(path.stat().st_mode) for path in (disk, second)] == [0o700, 0o600]
    before = everything()
    tick()
    assert (list(disk.iterdir()), everything()) == ([second], before)

    api.post("users/merge", {"from": "cy", "into": "dee"})
    let_pass(hours=1)
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [3]
    assert CarryOverFile.objects.count() == 1


def test_a_file_that_was_slow_to_write_is_followed_by_a_rest(disk, api, monkeypatch):
    monkeypatch.setattr(folder, "REST", 4)
    tick()
    assert CarryOverFile.objects.get().took > timedelta(0)
    CarryOverFile.objects.update(took=timedelta(minutes=2))
    api.delete("users", user_id="ann")
    for minutes, saved in ((6, 0), (2, 1)):
        let_pass(minutes=minutes)
        tick()
        assert [removals_in(path) for path in disk.iterdir()] == [saved]


def test_the_check_outlasts_the_wake_ups_of_a_backlog(disk):
    tick()
    check = app.conf.beat_schedule["ppsr_party.backups.folder.keep_current"]
    assert check["options"]["expires"] > jobs.WAKE_EXPIRY_SECONDS


def test_every_kind_of_removal_calls_for_a_new_file(disk, api):
    partners.add(name="shop")
    for account in ("a", "b"):
        consent.grant(partner=Partner.objects.get(), account_id=account)
    api.post("users", [{"user_id": "ann", "social_id": "s"}])
    seen = {carrying.version()}
    for remove in (
        lambda: api.post("users", [{"user_id": "ann", "social_id": ""}]),
        lambda: api.delete("users", user_id="ann"),
        lambda: consent.withdraw(Link.objects.filter(account__external_id="a")),
        lambda: consent.erase(Account.objects.filter(external_id="b")),
        lambda: partners.add(name="shop"),
        lambda: partners.revoke(Partner.objects.all()),
        lambda: keys.revoke(ApiKey.objects.all()),
    ):
        remove()
        assert carrying.version() not in seen
        seen.add(carrying.version())


def test_an_erasure_that_is_rolled_back_calls_for_none(disk):
    before = carrying.version()
    with transaction.atomic():
        users.erase(User.objects.all())
        transaction.set_rollback(True)
    assert carrying.version() == before


def test_an_erasure_during_the_writing_is_in_the_next_file(disk, api):
    def write_then_erase(*arguments, write=folder.back_up, **options):
        write(*arguments, **options)
        api.delete("users", user_id="ann")

    with mock.patch.object(folder, "back_up", write_then_erase):
        tick()
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [1]


@pytest.mark.parametrize("step", ["ppsr_party.backups.folder.move_into", "pathlib.Path.unlink"])
def test_a_worker_that_dies_midway_loses_nothing_and_leaves_nothing(disk, api, dashboard, step):
    api.delete("users", user_id="ann")
    tick()
    api.delete("users", user_id="bob")
    with mock.patch(step, side_effect=SystemExit), pytest.raises(SystemExit):
        folder.keep_current()
    assert max(map(removals_in, disk.glob("*.carry"))) >= 1
    # A kill also leaves a draft, unless it comes after the last step.
    if step.endswith("move_into"):
        (disk / ".recommender.drafts").mkdir()
        (disk / ".recommender.drafts/half").touch()
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [2]
    assert dashboard.is_well()


def test_only_one_worker_writes_at_a_time(disk):
    with psycopg.connect(**connection.get_connection_params()) as other_worker:
        other_worker.execute(f"SELECT pg_advisory_lock({folder._LOCK})")
        tick()
    assert not disk.exists()


def test_a_folder_that_cannot_be_written_is_a_warning_until_it_can(disk, api, dashboard):
    disk.parent.write_text("a file, where the disk should be")
    api.delete("users", user_id="ann")
    tick()
    concern = dashboard.about("The carry-over file cannot be written")
    assert f"{disk}: Not a directory" in concern.advice
    assert "Not a directory" in dashboard.client.get(concern.step.url).text

    disk.parent.unlink()
    tick()
    assert dashboard.is_well()
    let_pass(hours=2)
    dashboard.about("The carry-over file is out of date")
    tick()
    assert dashboard.is_well()

    # As when an empty disk is mounted there.
    next(disk.iterdir()).unlink()
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [1]


def test_parties_can_share_a_folder(disk, settings):
    tick()
    settings.PPSR_PARTY = "member-b"
    tick()
    assert {path.name.partition(".")[0] for path in disk.iterdir()} == {"recommender", "member-b"}
    assert len(folder.files_in(disk)) == 1


@pytest.mark.slow
def test_a_restore_on_a_new_machine_finds_the_file_by_itself(disk, api, tmp_path, settings):
    run("backup", backup := tmp_path / "backup")
    api.delete("users", user_id="ann")
    keys.revoke(ApiKey.objects.all())
    tick()
    (fuller,) = disk.iterdir()
    lose_the_database()
    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, "another secret " * 4

    # The new machine's workers run for a while before anyone restores.
    run("migrate")
    tick()
    tick()
    assert len(list(disk.iterdir())) == 2
    output = run("restore", backup, PPSR_OLD_KEY_SECRET=old_secret)
    assert f"Read {fuller}" in output
    assert "made again: 1." in output
    assert user_ids() == {"bob", "cy"}
    assert api.send("GET", "users").status_code == 401
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [1]


@pytest.mark.slow
def test_a_database_that_went_back_keeps_the_fuller_file_and_warns(disk, api, dashboard, tmp_path):
    tick()
    earlier = list(CarryOverFile.objects.all())
    api.delete("users", user_id="ann")
    tick()
    (fuller,) = disk.iterdir()
    # What PostgreSQL's own recovery to an earlier time would leave.
    for model in (Removal, CarryOverFile):
        model.objects.all().delete()
    CarryOverFile.objects.bulk_create(earlier)
    User.objects.create(external_id="ann")

    for name in ("bob", "cy"):
        api.delete("users", user_id=name)
        tick()
    assert fuller.exists()
    assert "make a backup and restore it" in dashboard.about("1 file of another database").advice
    run("backup", backup := tmp_path / "backup")
    run("restore", backup, "--replace")
    assert user_ids() == set()
    tick()
    assert [removals_in(path) for path in disk.iterdir()] == [3]


@pytest.mark.slow
def test_a_damaged_file_stops_a_restore_unless_the_folder_is_left_out(disk, api, tmp_path):
    run("backup", backup := tmp_path / "backup")
    api.delete("users", user_id="ann")
    tick()
    (file,) = disk.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    lose_the_database()
    with pytest.raises(CommandError, match=r"damaged.*--no-carry-over"):
        run("restore", backup)
    assert everything() == {}
    assert "erasures and withdrawals are undone" in run("restore", backup, "--no-carry-over")
    assert "ann" in user_ids()
    tick()
    assert file.exists()


@pytest.mark.slow
def test_a_file_from_before_a_table_or_a_column_was_carried_opens(disk, api, tmp_path):
    run("backup", backup := tmp_path / "backup")
    api.delete("users", user_id="ann")
    columns = "id, kind, digest, sealed_key, at"
    older = {"carried_ppsr_privacy_removal": f"SELECT {columns} FROM ppsr_privacy_removal"}
    with mock.patch.object(carrying, "queries", return_value=older):
        run("backup", "--carry-over", file := tmp_path / "older")
    lose_the_database()
    run("restore", backup, "--carry-over", file)
    assert user_ids() == {"bob", "cy"}


@pytest.mark.slow
def test_an_older_copy_beside_the_newest_brings_back_no_erased_accounts_charges(disk, tmp_path):
    run("backup", backup := tmp_path / "backup")
    for account in ("erased", "returned", "kept"):
        Account.objects.create(external_id=account)
        Charge.objects.create(partner="shop", account_id=account, amount=1)
    tick()
    (older,) = disk.iterdir()
    copy = older.read_bytes()
    consent.erase(Account.objects.exclude(external_id="kept"))
    Charge.objects.create(partner="shop", account_id="returned", amount=2)
    tick()
    older.write_bytes(copy)

    run("restore", backup, "--replace")
    assert set(Charge.objects.values_list("account_id", "amount")) == {("kept", 1), ("returned", 2)}
