"""A hub and its members in one process. Each member has its own tables, in a schema of its own."""

import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import httpx
from django.apps import apps
from django.db import connection
from django.db.models.functions import Now
from django.test import Client, override_settings

from federation.hub import ledger, rounds
from federation.hub.models import Admission, Entry, Federation
from federation.member import membership, polling, previews, results
from federation.member.models import Membership
from ppsr_party.records.models import Revision
from recommender import models as shop
from tests.federations import TERMS, invented_member
from workers import jobs
from workers.models import Job

HUB = "hub"
URL = "https://hub.example"
HANDLERS = {rounds.JOB: rounds.run, polling.JOB: polling.do_duties, previews.JOB: previews.prepare}


class Killed(BaseException):
    """Ends a job as SIGKILL would: nothing handles it, and the lease is left to run out."""


class Parties:
    def __init__(self):
        self.members = []
        self.offline = set()
        # Every request that the hub has received.
        self.received = []
        self.party = HUB
        self._hub = Client()
        # Stands between a member and the hub. It is given a request, and the way to deliver it.
        self.network = lambda request, deliver: deliver()

    @contextmanager
    def acting(self, party):
        before = self.party
        self._become(party)
        try:
            yield
        finally:
            self._become(before)

    def _become(self, party):
        self.party = party
        with connection.cursor() as cursor:
            cursor.execute(f"SET search_path TO party_{party}, public")

    def found(self, names, users=400):
        for seed, name in enumerate(names):
            self.add_recommender(name)
            self.add_users(name, seed, users)
        first, *others = names
        self.join(first, ledger.create(name="Books", features=str(TERMS), url=URL, founder=first))
        for name in others:
            self.join(name, self.invite(name))
        self.let_members_work()

    def add_recommender(self, name):
        own = [*apps.get_app_config("federation_member").get_models(), Revision, Job]
        tables = {m._meta.db_table for m in [*own, shop.User, shop.Item, shop.Feedback, shop.Fact]}
        with connection.cursor() as cursor:
            cursor.execute(f"CREATE SCHEMA party_{name}")
            for table in tables:
                cursor.execute(f"CREATE TABLE party_{name}.{table} (LIKE {table} INCLUDING ALL)")
        self.members.append(name)
        data = invented_member(0, users=1)
        with self.acting(name):
            shop.Item.objects.bulk_create(
                shop.Item(pk=pk, external_id=i.id, shared_id=i.shared_id, title=i.title, revision=1)
                for pk, i in enumerate(data.items, 1)
            )
            shop.Fact.objects.bulk_create(shop.Fact(None, *fact) for fact in data.facts)

    def add_users(self, name, seed, count):
        data = invented_member(seed, users=count)
        with self.acting(name), connection.cursor() as cursor:
            users = shop.User.objects.bulk_create(
                shop.User(external_id=user, features=features)
                for user, features in zip(data.user_ids, data.features, strict=True)
            )
            cursor.execute(
                "INSERT INTO recommender_feedback"
                " (user_id, item_id, type, value, timestamp, comment,"
                " order_id, quantity, untimed, occurrence)"
                " SELECT unnest(%s::int[]), unnest(%s::int[]), 'like', 1, now(), '',"
                " '', 1, true, ''",
                [
                    [users[row].pk for row in data.opinions.users],
                    (data.opinions.items + 1).tolist(),
                ],
            )

    def invite(self, name):
        ledger.admit(name=name)
        with self.acting(self.members[0]):
            return membership.invite(name=name)

    def join(self, name, invitation):
        with self.acting(name):
            membership.join(invitation=invitation.text(), features=str(TERMS))

    def remove_all(self):
        with connection.cursor() as cursor:
            cursor.execute("RESET search_path")
            for name in self.members:
                cursor.execute(f"DROP SCHEMA party_{name} CASCADE")

    def send(self, request):
        return self.network(request, lambda: self._deliver(request))

    def _deliver(self, request):
        self.received.append(request)
        with self.acting(HUB), override_settings(ROOT_URLCONF="ppsr_site.urls.hub"):
            reply = self._hub.generic(
                request.method,
                request.url.path,
                request.content,
                "application/json",
                headers={"Authorization": request.headers.get("Authorization", "")},
            )
        return httpx.Response(reply.status_code, content=iter([reply.content]))

    def work(self):
        """Runs the acting party's jobs. After a kill, another worker takes over."""
        while True:
            with suppress(Killed):
                if not jobs.run_next("batch", HANDLERS):
                    return
            Job.objects.filter(state="running").update(due_at=Now(), crashes=0)

    def let_members_work(self):
        """One tick of each member that is online. The hub forgets having seen the others."""
        Admission.objects.update(seen_at=None)
        for name in self.members:
            if name not in self.offline:
                with self.acting(name):
                    Membership.objects.exclude(poll_at=None).update(poll_at=Now() - timedelta(1))
                    Job.objects.filter(finished_at=None).update(due_at=Now())
                    polling.poll()
                    self.work()

    def sleep(self, seconds):
        assert time.monotonic() < self.deadline, "the round never ended"
        self.let_members_work()

    def round(self):
        """The finished job's result."""
        self.let_members_work()
        self.deadline = time.monotonic() + 300
        job = rounds.start()
        self.work()
        job.refresh_from_db()
        assert job.state == "done", job.error
        return job.result

    @property
    def state(self):
        with self.acting(HUB):
            return Federation.current().state()

    def said(self, kind, **filters):
        with self.acting(HUB):
            rows = Entry.objects.filter(kind=kind, **filters).order_by("index")
            return [row.statement for row in rows]

    def fates(self, round):
        return {each.member: each.fate for each in self.said("decision", round=round)}

    def served(self, name):
        with self.acting(name):
            return results.served_round()
