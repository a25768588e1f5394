import json
import stat
import threading
import zipfile

import psycopg
import pytest
from django.contrib.auth.models import User as Operator
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection

from ppsr_party.api import keys
from ppsr_party.api.models import ApiKey
from ppsr_party.backups import archive, restoring
from ppsr_party.privacy import keyring
from ppsr_party.privacy.models import Key
from recommender.models import User
from tests.backups import everything, run
from tests.shop import fill, likes

ANOTHER_SECRET = "another secret " * 4


@pytest.fixture
def backup(api, tmp_path):
    fill(api)
    api.post("items", [{"item_id": "odd", "title": "tab\t, line\n, \\N, \\. and é😀"}])
    keyring.current(Key.Purpose.IDENTITY)
    run("backup", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def refused(path, *options, match, error=CommandError, **env):
    before = everything()
    with pytest.raises(error, match=match):
        run("restore", path, *options, **env)
    assert everything() == before


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, change(content) if name == member else content)


@pytest.mark.slow
def test_every_row_comes_back_and_a_process_forgets_what_it_held(api, train, backup):
    train(clusters=2)
    run("backup", path := backup.with_name("trained.zip"))
    before, listed = everything(), api.ids(user_id="food-fan-1")
    api.post("items", [{"item_id": listed[0], "hidden": True}, {"item_id": "later"}])
    api.post("feedback", likes("late", "later"))
    api.delete("users", user_id="food-fan-2")
    assert listed[0] not in api.ids(user_id="food-fan-1")
    last_key = User.objects.get(external_id="late").pk

    assert "had a record of 1." in run("restore", path, "--replace")
    after = everything()
    assert {table for table in before if before[table] != after[table]} == {
        "django_migrations",  # when they were applied
        "ppsr_privacy_auditentry",  # it tells of the restore
        "ppsr_privacy_key",  # sealed anew
        "ppsr_records_revision",
    }
    assert api.ids(user_id="food-fan-1") == listed
    assert User.objects.create(external_id="next").pk > last_key


def test_a_key_that_was_revoked_since_stays_revoked(api, backup):
    keys.revoke(ApiKey.objects.all())
    run("restore", backup, "--replace")
    assert api.send("GET", "items").status_code == 401


@pytest.mark.slow
def test_an_empty_database_needs_the_old_secret_and_nothing_else(api, backup, settings):
    identity = keyring.open_identity().private_bytes_raw()
    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, ANOTHER_SECRET
    with pytest.raises(ImproperlyConfigured, match="PPSR_KEY_SECRET is not the secret"):
        run("backup", backup.with_name("useless.zip"))
    with pytest.raises(ImproperlyConfigured, match="PPSR_KEY_SECRET is not the secret"):
        call_command("migrate", skip_checks=False)
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {', '.join(everything())}")
        cursor.execute("CREATE TABLE someone_elses AS SELECT 1")

    refused(backup, match="Set PPSR_OLD_KEY_SECRET")
    refused(backup, match="Set PPSR_OLD_KEY_SECRET", PPSR_OLD_KEY_SECRET="a guess")
    run("restore", backup, PPSR_OLD_KEY_SECRET=old_secret)
    assert keyring.open_identity().private_bytes_raw() == identity
    assert api.records("items", item_id="odd")[0]["title"].endswith("é😀")
    connection.cursor().execute("DROP TABLE someone_elses")
    assert list(backup.parent.iterdir()) == [backup]


@pytest.mark.slow
def test_an_older_backup_is_migrated(database, tmp_path):
    Operator.objects.create(username="ann")
    call_command("migrate", "auth", "0011", verbosity=0)
    run("backup", tmp_path / "old.zip")
    run("restore", tmp_path / "old.zip", "--replace")
    # That migration made room for this name.
    assert Operator.objects.filter(username="ann").update(first_name="a" * 150) == 1


def test_a_backup_is_private_holds_no_session_and_replaces_no_file(backup, admin_client):
    run("backup", path := backup.with_name("second.zip"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with zipfile.ZipFile(path) as file:
        content = b"".join(map(file.read, file.namelist()))
    assert b"food-fan-1" in content
    assert admin_client.session.session_key.encode() not in content
    with pytest.raises(CommandError, match="exists already"):
        run("backup", backup)


@pytest.mark.slow
def test_a_backup_is_of_one_moment(api, backup, monkeypatch):
    write_rows = archive.Archive.write_rows

    def sign_up(name):
        api.post("feedback", likes(name, "odd"))
        connection.close()

    def write_while_others_do(self, table):
        writer = threading.Thread(target=sign_up, args=[f"during-{table}"])
        writer.start()
        writer.join()
        return write_rows(self, table)

    monkeypatch.setattr(archive.Archive, "write_rows", write_while_others_do)
    run("backup", path := backup.with_name("busy.zip"))
    assert User.objects.filter(external_id__startswith="during").count() > 10
    with zipfile.ZipFile(path) as busy, zipfile.ZipFile(backup) as calm:
        for name in ("recommender_user.tsv", "recommender_feedback.tsv"):
            assert busy.read(name) == calm.read(name)


def test_data_is_not_replaced_unasked_or_under_a_running_process(backup, monkeypatch):
    refused(backup, match="rows in .*recommender_feedback.* Add --replace")
    monkeypatch.setattr(restoring, "LEAVING_SECONDS", 0)
    with psycopg.connect(**connection.get_connection_params()):
        refused(backup, "--replace", match="Stop its web servers")


def test_a_short_or_damaged_file_is_refused(backup):
    whole = backup.read_bytes()
    with zipfile.ZipFile(backup) as file:
        rows = file.getinfo("recommender_feedback.tsv").header_offset + 200
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 100, rows, -5)]
    for content in (b"", b"user_id\n", whole[: len(whole) // 2], whole[:-1], *flipped):
        backup.write_bytes(content)
        refused(backup, "--replace", match="cut short or damaged")
    refused(backup.with_name("absent"), match="No such file")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": archive.FORMAT + 1, "tables": "of another shape"}, "from a newer PPSR"),
        ({"migrations": [["recommender", "0999_future"]]}, "from a newer PPSR"),
        ({"party": "provider"}, "of the provider, and not of the recommender"),
        # Found only after the old tables were dropped, so this shows the roll-back too.
        ({"tables": {"recommender_user": ["id"]}}, "not those of any version"),
    ],
)
def test_a_backup_that_does_not_fit_is_refused(backup, change, message):
    rewrite(backup, archive.MANIFEST, lambda text: json.dumps(json.loads(text) | change))
    refused(backup, "--replace", match=message)
