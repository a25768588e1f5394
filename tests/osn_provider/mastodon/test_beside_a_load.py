"""A load keeps its rows until it ends. Whoever waits for it must not hold other members up."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.contrib import admin
from django.db import connection, transaction

from osn_provider import consent, tables
from osn_provider.mastodon.models import Reading
from osn_provider.models import Account, Link
from ppsr_party.records import queries, store

IS_WAITED_FOR = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"


@contextmanager
def loading(table, records):
    """Yields a function that starts another on its own connection. The load ends with the block."""

    def run(act):
        try:
            act()
        finally:
            connection.close()

    started = []

    def beside(act):
        started.append(pool.submit(run, act))
        return started[-1]

    with ThreadPoolExecutor(2) as pool, transaction.atomic():
        store.write_records(table, records)
        yield beside
    for each in started:
        each.result()


def until_it_waits(started):
    while not queries.fetch(IS_WAITED_FOR):
        assert not started.done()
        time.sleep(0.01)


def disconnect_bob():
    consent.withdraw(Link.objects.filter(account__external_id="bob"))


def test_a_reading_gives_way_and_is_tried_again(site):
    ada = site.member("ada", follows=2)
    site.link(ada)
    with loading(tables.ACCOUNTS, [{"account_id": "ada1"}]) as beside:
        beside(site.work).result(timeout=10)
        assert Reading.objects.get(read_at=None).failures == 1
    site.later(seconds=10)
    assert site.follows(ada) == {"ada0", "ada1"}


def test_a_member_whose_account_is_being_loaded_waits_alone(site):
    site.connect(site.member("bob"))
    with loading(tables.ACCOUNTS, [{"account_id": "ada"}]) as beside:
        until_it_waits(beside(lambda: site.link(site.member("ada"))))
        beside(disconnect_bob).result(timeout=10)
    assert Link.objects.get().account.external_id == "ada"


def test_an_erasure_in_the_console_waits_alone(site):
    for name in ("ada", "bob"):
        site.connect(site.member(name))
    ada = Account.objects.get(external_id="ada")
    with loading(tables.FOLLOWS, [{"follower_id": "ada", "followee_id": "cy"}]) as beside:
        until_it_waits(beside(lambda: admin.site.get_model_admin(Account).erase(ada)))
        beside(disconnect_bob).result(timeout=10)
    assert site.accounts() == {"cy"}


def test_a_reaction_that_is_being_fed_outlasts_its_members_leaving(site):
    ada = site.member("ada")
    liked = site.world.post(site.member("bob"), "Words")
    site.world.favourite(ada, liked)
    site.connect(ada)
    fed = {"account_id": "ada", "post_id": liked.id, "type": "like"}
    with loading(tables.REACTIONS, [fed]) as beside:
        until_it_waits(beside(lambda: consent.withdraw(Link.objects.all())))
    assert site.reactions() == {("ada", "like", liked.id)}


def test_follows_that_are_fed_again_are_not_looked_up_while_nobody_is_read(database, monkeypatch):
    follows = [{"follower_id": "ada", "followee_id": "bob"}]
    store.write_records(tables.FOLLOWS, follows)
    monkeypatch.delattr(store._Statements, "update")
    assert store.write_records(tables.FOLLOWS, follows) == store.Outcome(received=1)
