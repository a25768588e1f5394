"""No merge, erasure or restore lets a draw count someone for a second time."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from django.db import connection, transaction

from federation.member import draws
from federation.member.context import read_data
from federation.member.models import Draw
from ppsr.federation import extraction
from ppsr.federation.codes import CODE
from ppsr.federation.data import CodedData
from recommender import users
from recommender.models import User
from tests.backups import run
from tests.federation.parties import Killed
from tests.federations import TERMS, keys_of

pytestmark = pytest.mark.slow

KEYS = keys_of("a")
EVERYONE = ["guest", "user", "other"]


class Member:
    """Draws whoever waits, however few. A test can act just after the reading, or in the draw."""

    def __init__(self, api, monkeypatch):
        self.api, self.drawn = api, []
        self.after_reading = self.while_drawing = lambda: None
        draw_cohort = extraction.draw_cohort

        def recording(own, mu):
            self.while_drawing()
            self.drawn.append(names(own.user_digests))
            return draw_cohort(own, mu)

        monkeypatch.setattr(extraction, "draw_cohort", recording)
        monkeypatch.setattr("ppsr.federation.privacy.are_enough", lambda *_, **__: True)
        api.post("items", [{"item_id": "book"}])

    def like(self, *user_ids):
        self.api.post("feedback", [{"user_id": each, "item_id": "book"} for each in user_ids])

    def draw(self):
        """Whom it counts."""
        newest = User.objects.latest("pk").pk
        data = read_data(TERMS)
        self.after_reading()
        draws._draw_if_due(CodedData.of(data, TERMS, KEYS), data.user_ids, newest)
        self.after_reading = self.while_drawing = lambda: None
        return self.drawn[-1]


@pytest.fixture
def member(api, monkeypatch):
    return Member(api, monkeypatch)


def names(digests):
    return {name for name in EVERYONE if KEYS.private("user", name) in digests.tolist()}


def on_rosters():
    held = b"".join(Draw.objects.values_list("user_digests", flat=True))
    return names(np.frombuffer(held, CODE))


def merge():
    users.merge("guest", "user")


def erase():
    users.erase(User.objects.filter(external_id="guest"))


@pytest.mark.parametrize("order", ["backup draw merge", "backup merge draw", "draw backup merge"])
def test_a_restore_that_undoes_a_merge_leaves_both_ids_counted(member, tmp_path, order):
    member.like("guest")
    steps = {"backup": lambda: run("backup", tmp_path / "old"), "draw": member.draw, "merge": merge}
    for step in order.split():
        steps[step]()

    run("restore", tmp_path / "old", "--replace")

    assert User.objects.filter(external_id="guest").exists()
    member.like("user", "other")
    assert member.draw() == {"other"}


def test_a_restore_puts_no_erased_user_back_on_a_roster(member, tmp_path):
    member.like("guest", "other")
    member.draw()
    run("backup", tmp_path / "old")
    merge()
    users.erase(User.objects.filter(external_id="user"))

    run("restore", tmp_path / "old", "--replace")

    assert on_rosters() == {"other"}


@pytest.mark.parametrize(("change", "roster"), [(merge, {"user", "other"}), (erase, {"other"})])
def test_a_change_during_a_draw_reaches_its_roster(member, change, roster):
    member.like("guest", "other")
    member.while_drawing = change

    assert member.draw() == {"guest", "other"}
    assert on_rosters() == roster
    assert member.draw() == set()


@pytest.mark.parametrize("change", [merge, erase])
@pytest.mark.parametrize("comes_back", [False, True])
def test_a_counted_user_who_goes_just_after_the_reading_is_not_drawn_again(
    member, change, comes_back
):
    member.like("guest")
    member.draw()
    member.like("other")

    def go():
        change()
        if comes_back:
            User.objects.create(external_id="guest")

    member.after_reading = go

    assert member.draw() == {"other"}


def test_a_draw_waits_for_a_merge_that_has_yet_to_commit(member):
    def draw():
        try:
            return member.draw()
        finally:
            connection.close()

    def is_anyone_blocked():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted"
                " AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    member.like("guest", "other")
    with ThreadPoolExecutor(1) as thread:
        with transaction.atomic():
            merge()
            drawing = thread.submit(draw)
            while not (is_anyone_blocked() or drawing.done()):
                time.sleep(0.01)

        assert drawing.result() == {"other"}
    assert member.draw() == {"user"}


def test_a_draw_that_is_killed_counts_no_one(member):
    def die():
        raise Killed

    member.like("guest")
    member.while_drawing = die
    with pytest.raises(Killed):
        member.draw()
    member.while_drawing = lambda: None

    assert member.draw() == {"guest"}
    assert Draw.objects.count() == 1
