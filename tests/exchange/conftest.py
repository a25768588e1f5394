"""Both parties in this process: real messages, jobs and database, with the HTTP hop replaced."""

from dataclasses import dataclass, field
from functools import cache
from itertools import count
from types import SimpleNamespace

import httpx
import pytest
from django.db.models.functions import Now
from django.test import Client, override_settings

from osn_provider import consent, partners
from osn_provider import tables as social
from osn_provider.models import Partner
from ppsr.exchange import commitments, paillier, weights
from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.epoch import EpochConfig
from ppsr_party.records.store import write_records
from recommender import tables, users
from recommender.exchange import epochs, pairing
from recommender.exchange.models import Exchange
from recommender.models import Item
from tests.exchange.reused_proofs import reusing_proofs
from workers.models import Job

TASTES = ("jazz", "folk")
FANS = 24
SLOTS = 16


def provider_request(method, path, secret, body=b""):
    with override_settings(ROOT_URLCONF="ppsr_site.urls.provider"):
        client = Client(headers={"Authorization": f"Bearer {secret}"})
        return client.generic(method, path, body, "application/json")


@dataclass
class Wire:
    """Carries the recommender's calls. `meddle(step, body, deliver)` may stand in the way."""

    calls: list = field(default_factory=list)
    meddle: object = None

    def carry(self, request):
        path = request.url.path
        secret = request.headers["Authorization"].removeprefix("Bearer ")
        parts = path.split("/")[3:]
        step = parts[2] if len(parts) > 2 else parts[0]

        def deliver(body=request.content):
            response = provider_request("PUT", request.url.raw_path.decode(), secret, body)
            self.calls.append(SimpleNamespace(step=step, path=path, body=body, response=response))
            return response.status_code, response.content

        status, content = self.meddle(step, request.content, deliver) if self.meddle else deliver()
        return httpx.Response(status, stream=httpx.ByteStream(content))

    def asking(self):
        """The calls that name targets, in either method."""
        return self.of("sketches") + self.of("exchanges")

    def of(self, step):
        return [call for call in self.calls if call.step == step]


@dataclass
class World:
    """Two circles of fans who follow each other, and a newcomer in each with no feedback."""

    wire: Wire
    work: object
    settings: object
    secret: str = ""

    def populate(self):
        fans = [(taste, f"{taste}-{n}") for taste in TASTES for n in range(FANS)]
        people = [*fans, *((taste, f"new-{taste}") for taste in TASTES)]
        items = {taste: [f"{taste}-album-{n}" for n in range(3)] for taste in TASTES}
        write_records(tables.ITEMS, [{"item_id": i} for each in items.values() for i in each])
        write_records(tables.USERS, [{"user_id": p, "social_id": f"s:{p}"} for _, p in people])
        write_records(
            tables.FEEDBACK,
            [{"user_id": fan, "item_id": item} for taste, fan in fans for item in items[taste]],
        )
        credential = partners.add(name="shop")
        self.secret = credential.partition(":")[0]
        # Circles this small need less noise than the default.
        self.limit(smallest_panel=10, list_length=3, mu=3, target_budget=10**6)
        links = [{"account_id": f"a:{p}", "social_id": f"s:{p}"} for _, p in people]
        write_records(consent.links_of(Partner.objects.get()), links)
        write_records(
            social.FOLLOWS,
            [
                {"follower_id": f"a:{person}", "followee_id": f"a:{fan}"}
                for taste, person in people
                for other, fan in fans
                if taste == other
            ],
        )
        pairing.pair(url="https://social.example", credential=credential)

    def limit(self, **limits):
        Partner.objects.filter(name="shop").update(**limits)

    def choose(self, method):
        """Both operators choose it."""
        self.settings.PPSR_EXCHANGE_METHOD = method
        self.limit(method=method)

    def freeze(self):
        epochs.renew()
        self.work("batch")

    def settle(self, rounds=8):
        """Runs the jobs, those that were put off too, until none is left."""
        for _ in range(rounds):
            Job.objects.filter(state="queued").update(due_at=Now())
            if not self.work("exchange") + self.work("provider"):
                break

    def ask(self, user_id):
        Exchange.objects.filter(user__external_id=user_id).delete()
        users.sign_up([{"user_id": user_id, "social_id": f"s:{user_id}"}])

    def exchange(self, user_id):
        self.ask(user_id)
        self.settle()
        return Exchange.objects.get(user__external_id=user_id)

    def tastes(self, user_id):
        """The tastes at the top of a fresh social list."""
        exchange = self.exchange(user_id)
        assert exchange.items, exchange.refusal_detail or exchange.job.error
        names = Item.objects.filter(pk__in=exchange.items[:3]).values_list("external_id", flat=True)
        return {name.partition("-")[0] for name in names}

    def put(self, path, message, secret=None):
        body = message if isinstance(message, bytes) else message.encode()
        return provider_request("PUT", f"/exchange/v1/{path}", secret or self.secret, body)


@pytest.fixture(scope="session")
def spare_keys():
    """The key with that number, made when a test first needs so many."""
    return cache(lambda number: paillier.generate_key().to_bytes())


@pytest.fixture(scope="session")
def spare_bases():
    return commitments.generate_bases()


@pytest.fixture
def unstarted(work, settings, monkeypatch, spare_keys, spare_bases):
    """The world before its first epoch."""
    from workers import jobs

    settings.PPSR_EPOCH = EpochConfig(candidates=SLOTS)
    settings.PPSR_BLINDING = BlindingConfig(slots=SLOTS)
    # With the default, nearly all of this small panel would have the same weight.
    monkeypatch.setitem(weights.CLOSEST, "stored_rows", 20)
    # Keys that a process has opened before bring their tables with them.
    keys = map(spare_keys, count())
    monkeypatch.setattr(
        "ppsr_party.privacy.keyring.generate_key",
        lambda bits: paillier.PrivateKey.from_bytes(next(keys)),
    )
    monkeypatch.setattr("ppsr_party.privacy.keyring.generate_bases", lambda bits: spare_bases)
    # The parties share one job table here, so the provider's jobs get a queue of their own.
    for module in ("intake", "panels", "uploads"):
        queue = SimpleNamespace(EXCHANGE="provider")
        monkeypatch.setattr(f"osn_provider.exchange.{module}.Queue", queue)

    def wait(job_id, seconds):
        work("provider")
        return jobs.wait(job_id, seconds=0)

    monkeypatch.setattr("osn_provider.exchange.views.jobs", SimpleNamespace(wait=wait))
    wire = Wire()
    http = httpx.Client(transport=httpx.MockTransport(wire.carry))
    monkeypatch.setattr("ppsr_party.calls._http", lambda may_use_proxy: http)
    world = World(wire, work, settings)
    world.populate()
    return world


@pytest.fixture
def world(unstarted):
    with reusing_proofs():
        unstarted.freeze()
        unstarted.settle()
    return unstarted


@pytest.fixture
def direct(request, unstarted):
    unstarted.choose("direct")
    return request.getfixturevalue("world")


@pytest.fixture(params=["direct", "stored_rows"])
def either(request, unstarted):
    """The world under each method in turn."""
    unstarted.choose(request.param)
    return request.getfixturevalue("world")
