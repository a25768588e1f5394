"""A shop and a provider in this process, which are paired and set up for connecting."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from osn_provider import partners
from osn_provider.connections import attempts
from osn_provider.connections.models import Agreement, ConsentPage, Wording
from osn_provider.models import Link, Partner
from osn_provider.sign_in.identity import Identity
from osn_provider.sign_in.models import SignInServer
from ppsr_party.api.keys import digest
from recommender.exchange import pairing
from recommender.models import User
from tests.api import Api
from tests.exchange import conftest as exchanges
from tests.exchange.conftest import Wire, provider_request

PROVIDER_URL = "https://social.example"
RETURN_TO = "https://shop.example/connected"

# The fixtures that `busy_shop` builds on.
spare_bases, spare_keys = exchanges.spare_bases, exchanges.spare_keys
unstarted, world = exchanges.unstarted, exchanges.world


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def wording(text="The shop learns what your circle likes."):
    return Wording.objects.get_or_create(digest=digest(text), text=text)[0]


def problem(response):
    return response.status_code, response.json().get("code")


def add_consent_page(partner_name):
    partner = Partner.objects.get(name=partner_name)
    ConsentPage.objects.create(partner=partner, shop_name="Bookshop", return_addresses=[RETURN_TO])


@dataclass
class Shop:
    """The shop's server, with a member whose answers go straight to `attempts`."""

    api: Api
    wire: Wire
    work: object

    def start(self, user_id="ann"):
        return self.api.post("connections/start", {"user_id": user_id, "return_to": RETURN_TO})[
            "url"
        ]

    def try_to_start(self, user_id="ann", return_to=RETURN_TO):
        body = {"user_id": user_id, "return_to": return_to}
        return self.api.send("POST", "connections/start", body)

    def agree(self, url, account_id="ada", token=""):
        """The query that the browser brings back to the shop."""
        identity = Identity(account_id, f"@{account_id}", token)
        return query_of(attempts.agree(attempts.find(**query_of(url)), identity, wording()))

    def refuse(self, url, error="access_denied"):
        return query_of(attempts.refuse(attempts.find(**query_of(url)), error))

    def finish(self, callback, user_id="ann"):
        return self.api.post("connections/finish", callback | {"user_id": user_id})["outcome"]

    def try_to_finish(self, callback, user_id="ann"):
        return self.api.send("POST", "connections/finish", callback | {"user_id": user_id})

    def connect(self, user_id="ann", account_id="ada", token=""):
        """Goes all the way, and returns the callback that was used."""
        callback = self.agree(self.start(user_id), account_id, token)
        assert self.finish(callback, user_id) == "connected"
        return callback

    def send_again(self, call):
        """Repeats a call to the provider, as this recommender never would."""
        secret = pairing.credential_of(pairing.current()).partition(":")[0]
        return provider_request("PUT", call.path, secret, call.body)

    def links(self):
        """Each linked user with their account. It fails if a link is at one party alone."""
        users = dict(User.objects.exclude(social_id="").values_list("social_id", "external_id"))
        accounts = dict(Link.objects.values_list("social_id", "account__external_id"))
        assert users.keys() == accounts.keys()
        return {users[social_id]: accounts[social_id] for social_id in users}

    def has_no_link(self):
        return self.links() == {} and not Agreement.objects.exists()


@pytest.fixture
def paired(api, work, monkeypatch):
    """The two parties, before the provider has a sign-in or a consent page."""
    wire = Wire()
    # Loopback is left open, for the sign-in servers that some tests start.
    loopback = {"http://127.0.0.1": httpx.HTTPTransport()}
    http = httpx.Client(transport=httpx.MockTransport(wire.carry), mounts=loopback)
    monkeypatch.setattr("ppsr_party.calls._http", lambda may_use_proxy: http)
    pairing.pair(url=PROVIDER_URL, credential=partners.add(name="shop"))
    return Shop(api, wire, work)


def set_up_provider():
    SignInServer.objects.create(
        kind="openid",
        url="https://id.social.example",
        name="Social",
        own_url=PROVIDER_URL,
        client_id="ppsr",
        secret="unused",
    )
    add_consent_page("shop")


@pytest.fixture
def shop(paired):
    set_up_provider()
    return paired


@pytest.fixture
def busy_shop(api, world):
    """With an epoch in service, so that a user who connects gets a social list."""
    set_up_provider()
    return Shop(api, world.wire, world.work)


@pytest.fixture
def tokens(monkeypatch):
    """What the reader of Mastodon is handed, as (verb, account id, token)."""
    handed = []
    monkeypatch.setattr(
        "osn_provider.mastodon.readings.start",
        lambda account, token: handed.append(("start", account.external_id, token)),
    )
    monkeypatch.setattr(
        "osn_provider.mastodon.readings.discard",
        lambda account_id, token: handed.append(("discard", account_id, token)),
    )
    return handed
