import os
import re
import stat
import threading
import zipfile
from unittest import mock

import msgspec
import psycopg
import pytest
from django.contrib.auth.models import User as Operator
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from ppsr_party.api import keys, sealing
from ppsr_party.api.models import ApiKey
from ppsr_party.backups import archive, first_release, restoring
from ppsr_party.backups import database as schema
from ppsr_party.privacy import audit_log, keyring
from ppsr_party.privacy.models import Key, Removal
from recommender.models import Feedback, User
from recommender.popularity import counting
from tests.backups import everything, run
from tests.shop import fill, likes

ANOTHER_SECRET = "another secret " * 4


@pytest.fixture
def backup(api, tmp_path):
    fill(api)
    api.post("items", [{"item_id": "odd", "title": "tab\t, line\n, \\N, \\. and é😀"}])
    keyring.current(Key.Purpose.IDENTITY)
    run("backup", tmp_path / "backup")
    return tmp_path / "backup"


def refused(path, *options, match, error=CommandError, **env):
    before = everything()
    with pytest.raises(error, match=match):
        run("restore", path, *options, **env)
    assert everything() == before


def rows_in(path):
    return {table: b"".join(pieces) for table, pieces in archive.verified(path).tables()}


def rewrite(path, **changes):
    manifest, rows = archive.verified(path).manifest, rows_in(path)
    manifest = msgspec.structs.replace(manifest, **changes)
    path.unlink()
    with mock.patch.object(archive, "verified"), archive.creating(path) as file:
        file.write_manifest(manifest)
        for table in manifest.tables:
            file.write_section([rows.get(table, b"")])


def as_released(path, more_tables=(), **changes):
    """The same backup as release 0.1.0 would have written it, with only the users' rows."""
    manifest = archive.verified(path).manifest
    manifest.format = 1
    manifest.migrations = [each for each in manifest.migrations if first_release.had(each)]
    manifest.tables = dict(schema.tables_after(frozenset(manifest.migrations)))
    columns = schema.quoted(*manifest.tables["recommender_user"])
    users = b"".join(map(bytes, schema.copy_out(f"SELECT {columns} FROM recommender_user")))
    manifest.tables |= {name: ["x"] for name in more_tables}
    manifest = msgspec.structs.replace(manifest, **changes)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("manifest.json", msgspec.json.encode(manifest))
        for table in manifest.tables:
            file.writestr(f"{table}.tsv", users if table == "recommender_user" else b"")


def user_ids():
    return set(User.objects.values_list("external_id", flat=True))


@pytest.mark.slow
def test_every_row_comes_back_and_a_process_forgets_what_it_held(api, train, backup):
    api.post("feedback-types", [{"type": "wishlist", "weight": 1.5}])
    api.post("feedback", likes("food-fan-1", "odd", type="wishlist", line_id="1"))
    train(clusters=2)
    counting.count()
    assert {*schema.tables(), schema.MIGRATIONS} == everything().keys()
    run("backup", path := backup.with_name("trained"))
    before, listed = everything(), api.ids(user_id="food-fan-1")
    api.post("items", [{"item_id": listed[0], "hidden": True}, {"item_id": "later"}])
    api.post("feedback", likes("late", "later"))
    api.delete("feedback", user_id="food-fan-2", item_id="food-0")
    assert listed[0] not in api.ids(user_id="food-fan-1")
    last_key = User.objects.get(external_id="late").pk

    assert "made again: 0." in run("restore", path, "--replace")
    after = everything()
    assert {table for table in before if before[table] != after[table]} == {
        "django_migrations",  # when they were applied
        "ppsr_privacy_auditentry",  # it tells of the restore
        "ppsr_privacy_key",  # sealed anew
        "ppsr_records_revision",
    }
    assert api.ids(user_id="food-fan-1") == listed
    assert User.objects.create(external_id="next").pk > last_key


@pytest.mark.slow
def test_erasures_and_revocations_hold_here_and_on_a_new_machine(api, tmp_path, settings):
    fill(api)
    people = ["erased", "returned", "guest", "other-guest", "unlinked"]
    api.post("feedback", [row for name in people for row in likes(name, "food-1")])
    links = {"unlinked": "s-1", "unlinked-by-file": "s-2", "handed-over": "s-3"}
    api.post("users", [{"user_id": user, "social_id": link} for user, link in links.items()])
    api.delete("users", user_id="returned")
    api.post("feedback", likes("returned", "food-1"))
    before = user_ids()
    run("backup", backup := tmp_path / "backup")

    api.post("users/merge", {"from": "guest", "into": "erased"})
    api.post("users/merge", {"from": "other-guest", "into": "returned"})
    api.delete("users", user_id="erased")
    api.post("users", [{"user_id": "unlinked", "social_id": ""}])
    (tmp_path / "users.csv").write_text(
        "user_id,social_id\nunlinked-by-file,\nhanded-over,\nreturned,s-3\n"
    )
    run("load", tmp_path / "users.csv")
    keys.revoke(ApiKey.objects.all())
    noted = set(Removal.objects.values_list("pk", flat=True))
    assert b"erased".hex() not in str(everything()["ppsr_privacy_removal"])
    run("backup", "--carry-over", newer := tmp_path / "newer")
    assert b"food-fan" not in b"".join(rows_in(newer).values())
    refused(newer, "--replace", match="without --carry-over")
    refused(backup, "--replace", "--carry-over", backup, match="from `backup --carry-over`")

    def require_held(*options, **env):
        assert "made again: 4." in run("restore", backup, *options, **env)
        assert user_ids() == before - {"erased", "guest"}
        assert Feedback.objects.filter(user__external_id="other-guest").exists()
        assert list(User.objects.exclude(social_id="").values_list("social_id")) == [("s-3",)]
        assert api.send("GET", "items").status_code == 401
        assert set(Removal.objects.values_list("pk", flat=True)) == noted

    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, ANOTHER_SECRET
    require_held("--replace", PPSR_OLD_KEY_SECRET=old_secret)
    connection.cursor().execute(f"DROP TABLE {', '.join(everything())}")
    require_held("--carry-over", newer, PPSR_OLD_KEY_SECRET=old_secret)


@pytest.mark.slow
def test_an_operators_own_tables_and_views_are_left_alone(backup, request):
    request.addfinalizer(lambda: schema.run("DROP TABLE recommender_feedback_copy CASCADE"))
    schema.run("CREATE TABLE recommender_feedback_copy (LIKE recommender_feedback INCLUDING ALL)")
    schema.run("INSERT INTO recommender_feedback_copy TABLE recommender_feedback")
    schema.run("CREATE VIEW recommender_report AS TABLE recommender_item")
    run("backup", path := backup.with_name("beside"))
    assert rows_in(path) == rows_in(backup)
    refused(path, "--replace", match="Drop them.*view recommender_report")
    schema.run("DROP VIEW recommender_report")

    # The first release saved such a table, and only counted erasures.
    as_released(path, ["recommender_feedback_copy"])
    audit_log.record("erased", people=2)
    before = everything()
    assert "made 2 more" in run("restore", path, "--replace", "--unauthenticated")
    for table in ("recommender_user", "recommender_feedback_copy"):
        assert everything()[table] == before[table] != []


def test_what_an_operator_has_put_on_the_tables_is_kept_or_named(backup, request):
    undoing = """
        DROP INDEX by_title; DROP POLICY linked ON recommender_user;
        ALTER TABLE recommender_item DROP CONSTRAINT short;
        ALTER TABLE recommender_user DISABLE ROW LEVEL SECURITY;
        REVOKE ALL ON recommender_item, recommender_user, recommender_item_id_seq FROM PUBLIC
    """
    schema.run("""
        CREATE INDEX by_title ON recommender_item (lower(title));
        ALTER TABLE recommender_item ADD CONSTRAINT short CHECK (length(title) < 99);
        GRANT SELECT ON recommender_item, recommender_item_id_seq TO PUBLIC;
        GRANT SELECT (external_id) ON recommender_user TO PUBLIC;
        ALTER TABLE recommender_user ENABLE ROW LEVEL SECURITY;
        CREATE POLICY linked ON recommender_user FOR SELECT USING (social_id <> '');
        DELETE FROM recommender_feedback;
    """)
    request.addfinalizer(lambda: schema.run(undoing))
    schema.run("CREATE UNIQUE INDEX impossible ON recommender_feedback (type)")
    (gone,) = re.findall("This is gone.*", run("restore", backup, "--replace"))
    assert "CREATE UNIQUE INDEX impossible" in gone
    kept = """
        SELECT to_regclass('by_title') IS NOT NULL,
            EXISTS (SELECT FROM pg_constraint WHERE conname = 'short'),
            has_table_privilege('public', 'recommender_item', 'SELECT'),
            has_sequence_privilege('public', 'recommender_item_id_seq', 'SELECT'),
            has_column_privilege('public', 'recommender_user', 'external_id', 'SELECT'),
            NOT has_table_privilege('public', 'recommender_user', 'SELECT'),
            (SELECT relrowsecurity FROM pg_class WHERE relname = 'recommender_user'),
            (SELECT qual ~ 'social_id' FROM pg_policies WHERE policyname = 'linked')
    """
    assert schema.run(kept) == [(True,) * 8]


def test_a_plain_zip_is_taken_only_when_asked_for(backup):
    as_released(backup)
    refused(backup, "--replace", match="anyone could have forged.*--unauthenticated")
    refused(backup, "--check", match="--unauthenticated")


def test_a_plain_zip_must_have_the_first_releases_schema_and_label(backup):
    genuine, todays = backup.read_bytes(), archive.verified(backup).manifest
    for changes, message in [
        ({"migrations": todays.migrations, "tables": todays.tables}, "not one that 0.1.0 wrote"),
        ({"migrations": [], "tables": {}}, "not one that 0.1.0 wrote"),
        # Anyone who has read the database, or another such ZIP, has this.
        ({"secret_check": bytes(Key.objects.get().sealed)}, "another secret"),
        ({"secret_check": sealing.seal(b"", "another label")}, "another secret"),
    ]:
        backup.write_bytes(genuine)
        as_released(backup, **changes)
        refused(backup, "--replace", "--unauthenticated", match=message)


@pytest.mark.parametrize("is_carry_over", [False, True])
def test_a_plain_zip_is_never_a_carry_over(backup, is_carry_over):
    run("backup", "--carry-over", emptied := backup.with_name("emptied"))
    as_released(
        emptied, tables=archive.verified(emptied).manifest.tables, is_carry_over=is_carry_over
    )
    options = ["--replace", "--unauthenticated", "--carry-over", emptied]
    refused(backup, *options, match="not one that 0.1.0 wrote|from `backup --carry-over`")


@pytest.mark.slow
def test_an_empty_database_needs_the_old_secret_and_nothing_else(api, backup, settings):
    identity = keyring.open_identity().private_bytes_raw()
    old_secret, settings.PPSR_KEY_SECRET = settings.PPSR_KEY_SECRET, ANOTHER_SECRET
    with pytest.raises(ImproperlyConfigured, match="PPSR_KEY_SECRET is not the secret"):
        run("backup", backup.with_name("useless"))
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
    run("backup", tmp_path / "old")
    run("restore", tmp_path / "old", "--replace")
    # That migration made room for this name.
    assert Operator.objects.filter(username="ann").update(first_name="a" * 150) == 1


def test_a_backup_is_private_holds_no_session_and_replaces_no_file(backup, admin_client):
    run("backup", path := backup.with_name("second"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    content = b"".join(rows_in(path).values())
    # Neither plain nor merely compressed.
    assert b"food-fan-1" not in path.read_bytes()
    assert b"\x1f\x8b\x08\x00" not in path.read_bytes()
    assert b"food-fan-1" in content
    assert admin_client.session.session_key.encode() not in content
    with pytest.raises(CommandError, match="exists already"):
        run("backup", backup)


@pytest.mark.slow
def test_a_backup_is_of_one_moment(api, backup, monkeypatch):
    copy_out = schema.copy_out

    def sign_up(name):
        api.post("feedback", likes(name, "odd"))
        connection.close()

    def write_while_others_do(query):
        writer = threading.Thread(target=sign_up, args=[f"during-{hash(query)}"])
        writer.start()
        writer.join()
        return copy_out(query)

    monkeypatch.setattr(schema, "copy_out", write_while_others_do)
    run("backup", path := backup.with_name("busy"))
    assert User.objects.filter(external_id__startswith="during").count() > 10
    for table in ("recommender_user", "recommender_feedback"):
        assert rows_in(path)[table] == rows_in(backup)[table]


def test_a_backup_that_does_not_read_back_is_not_kept(database, tmp_path, monkeypatch):
    monkeypatch.setattr(archive._Encrypting, "finish", lambda self: None)
    with pytest.raises(CommandError, match="cut short or damaged"):
        run("backup", tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []


def test_rows_of_any_size_are_streamed(backup):
    rows = [os.urandom(size) for size in (1, 2**20 - 1, 0, 2**20, 3 * 2**20 + 5)]
    manifest = msgspec.structs.replace(archive.verified(backup).manifest, tables={"t": ["x"]})
    with archive.creating(path := backup.with_name("large")) as file:
        file.write_manifest(manifest)
        file.write_section(rows)
    (pieces,) = (list(each) for _, each in archive.verified(path).tables())
    assert b"".join(pieces) == b"".join(rows)
    assert max(map(len, pieces)) == 2**20


def test_data_is_not_replaced_unasked_or_under_a_running_process(backup, monkeypatch):
    refused(backup, match="rows in .*recommender_feedback.* Add --replace")
    monkeypatch.setattr(restoring, "LEAVING_SECONDS", 0)
    for name in ("ppsr", "ppsr serving 7"):
        with psycopg.connect(**connection.get_connection_params() | {"application_name": name}):
            refused(backup, "--replace", match="Stop its web servers")


@pytest.mark.parametrize("is_released", [False, True])
def test_a_short_or_damaged_file_is_refused(backup, is_released):
    if is_released:
        as_released(backup)
    assert "is a whole backup" in run("restore", backup, "--check", "--unauthenticated")
    whole = backup.read_bytes()
    # Some bytes of a zip's headers mean nothing, so its rows are what is changed.
    places = (0, 100, whole.index(b"-fan-") if is_released else len(whole) // 2, len(whole) - 5)
    flipped = [changed(whole, at) for at in places]
    for content in (b"", b"user_id\n", whole[: len(whole) // 2], whole[:-1], *flipped):
        backup.write_bytes(content)
        refused(backup, "--replace", "--unauthenticated", match="cut short or damaged")
    refused(backup.with_name("absent"), match="No such file")


def changed(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def test_no_byte_can_be_changed_or_added_unnoticed(backup):
    whole = backup.read_bytes()
    places = [*range(100), *range(100, len(whole), 101), *range(len(whole) - 30, len(whole))]
    for content in (whole + b"\0", *(changed(whole, at) for at in places)):
        backup.write_bytes(content)
        with pytest.raises(CommandError, match="damaged"):
            archive.verified(backup)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": archive.FORMAT + 1}, "from a newer PPSR"),
        ({"migrations": [("recommender", "0999_future")]}, "from a newer PPSR"),
        ({"party": "provider"}, "of the provider, and not of the recommender"),
        # Found only after the old tables were dropped, so this shows the roll-back too.
        ({"tables": {"recommender_user": ["id"]}}, "not those of any version"),
    ],
)
def test_a_backup_that_does_not_fit_is_refused(backup, change, message):
    rewrite(backup, **change)
    refused(backup, "--replace", match=message)


def test_a_newer_database_is_neither_saved_in_part_nor_replaced(backup):
    later = MigrationRecorder.Migration.objects.create(app="recommender", name="0999_future")
    try:
        refused(backup, "--replace", match="of a newer PPSR", error=ImproperlyConfigured)
        with pytest.raises(ImproperlyConfigured, match="of a newer PPSR"):
            run("backup", backup.with_name("partial"))
    finally:
        later.delete()
