"""A hub that comes back from a backup."""

import pytest

from federation.hub import verification
from federation.hub.models import Entry, File
from federation.member.models import Membership
from tests.backups import run

pytestmark = pytest.mark.slow


def test_the_ledger_verifies_and_rounds_go_on_unless_members_hold_more(parties, tmp_path):
    parties.found("ab")
    run("backup", tmp_path / "early.zip")
    assert parties.round()["outcome"] == "fused"
    verified = verification.verify()
    run("backup", tmp_path / "late.zip")
    Entry.objects.filter(index=2).delete()
    File.objects.all().delete()

    run("restore", tmp_path / "late.zip", "--replace")
    assert verification.verify() == verified
    assert verified.files
    assert parties.round()["round"] == 2

    run("restore", tmp_path / "early.zip", "--replace")
    parties.let_members_work()
    with parties.acting("a"):
        assert "refuses the hub's history" in Membership.current().last_error
