"""A ledger that has been tampered with, as the hub's check and as members find it."""

import subprocess
from importlib import import_module
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from federation.hub import ledger, verification
from federation.hub.models import Entry, Federation
from federation.member.models import Membership
from ppsr.ledger import history, rulings
from ppsr.ledger.statements import Violation
from ppsr_tools.stack.control import ppsr_command


def fault_after(statement, *parameters):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        assert cursor.rowcount
        with pytest.raises(Violation) as raised:
            verification.verify_replica(Federation.current())
        transaction.set_rollback(True)
    return str(raised.value)


def rewind(size):
    """As a dishonest hub would, with its own key and its own database."""
    Entry.objects.filter(index__gte=size).delete()
    federation = Federation.current()
    federation.keep(history.replay(federation.records()))
    federation.save()


def error_of(parties, name):
    parties.let_members_work()
    with parties.acting(name):
        return Membership.current().last_error


@pytest.mark.slow
def test_verify_names_whatever_was_changed_dropped_or_reordered(parties):
    parties.found("ab")
    parties.round()
    size, entries, files = parties.state.size, "federation_hub_entry", "federation_hub_file"
    for index in range(size):
        changed = (
            f"UPDATE {entries} SET body = replace(body, 'time\":1', 'time\":2') WHERE index = %s"
        )
        dropped = f"DELETE FROM {entries} WHERE index = %s"
        swapped = (
            f"UPDATE {entries} one SET body = other.body, signatures = other.signatures "
            f"FROM {entries} other WHERE one.index + other.index = 2 * %s + 1 "
            "AND abs(one.index - other.index) = 1"
        )
        for statement in [changed, dropped, swapped][: 2 if index == size - 1 else 3]:
            assert fault_after(statement, index).startswith(f"Entry {index}: ")

    upload = parties.state.current_uploads["b"]
    named = f"b's upload of round 1 ({upload[:12]}) is"
    flipped = "set_byte(content, 99, get_byte(content, 99) # 1)"
    where = "WHERE digest = %s"
    assert f"{named} altered" in fault_after(
        f"UPDATE {files} SET content = {flipped} {where}", upload
    )
    assert f"{named} missing" in fault_after(f"DELETE FROM {files} {where}", upload)
    assert "lost members'" in fault_after(f"UPDATE {entries} SET signatures = signatures - 'a'")
    renumbered = f"UPDATE {entries} SET index = index + 1 WHERE index = %s"
    assert fault_after(renumbered, size - 1).startswith(f"Entry {size - 1}: ")

    Entry.objects.filter(index=7).delete()
    with pytest.raises(CommandError, match="Entry 7: It is missing"):
        call_command("verify")


def test_a_member_refuses_a_history_that_was_cut_rewritten_or_forked(parties, monkeypatch):
    parties.found("ab", users=0)
    fork = parties.state.size
    parties.offline = {"b"}
    parties.invite("c")
    with parties.acting("a"):
        honest = Membership.current().state()

    # An honest hub would take back what it has lost.
    monkeypatch.setattr("federation.hub.recovery.take_records", lambda records: None)
    rewind(fork)
    assert "does not extend" in error_of(parties, "a")
    for _ in range(2):
        with ledger.writing() as writer:
            writer.say(rulings.next_ruling(writer.state))
        assert "does not extend" in error_of(parties, "a")
    with parties.acting("a"):
        assert Membership.current().state() == honest

    # b never saw the other branch and follows this one, but alone it cannot make a head count.
    parties.offline = set()
    assert error_of(parties, "b") == ""
    with parties.acting("b"):
        assert Membership.current().cosigned_size <= fork < Membership.current().state().size


@pytest.mark.slow
def test_a_members_export_verifies_with_no_database_or_settings(parties, tmp_path):
    parties.found("ab", users=0)
    parties.round()
    whole, one, keys = (tmp_path / name for name in ["ledger.jsonl", "entry.json", "keys.json"])
    with parties.acting("b"):
        command = import_module("federation.member.management.commands.export_ledger").Command
        call_command(command(), whole, keys=keys, stdout=StringIO())
        call_command(command(), one, entry=3, stdout=StringIO())

    def verify(*arguments):
        argv, env = ppsr_command(tmp_path / "no home", "verify-ledger", "--keys", keys, *arguments)
        return subprocess.run(argv, env=env, capture_output=True, text=True)

    assert verify(whole).stdout.startswith(f"All {parties.state.size} entries hold")
    assert '"member":"b"' in verify(one, "--entry").stdout
    whole.write_bytes(whole.read_bytes().replace(b'"member":"b"', b'"member":"x"'))
    failed = verify(whole)
    assert (failed.returncode, failed.stderr) == (1, "ppsr: Entry 3: The signature is not a's.\n")
