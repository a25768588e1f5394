"""Both parties as real servers with real workers, starting from the demo."""

import base64
import hashlib
import json
import re
import secrets
import shlex
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.programs import find_program

pytestmark = pytest.mark.slow

KEY = {"modulus", "signer", "signature"}
# By the shape of the route: the fields of the request, and those that a reply may have.
FIELDS = {
    "notices": (
        {"epochs", "departed", "dropped", "unlinked"},
        [{"signer", "partner", "exchanges", "links", "refusing"}],
    ),
    "endings": ({"links"}, []),
    "outlook": ({"about"}, [{"refusal"}]),
    "epochs/*": ({"panel_size", "method", "modulus"}, [{"chunk_size", "bases"}]),
    "epochs/*/key": ({"blum_proof", "factors_proof"}, []),
    "sketches": ({"epoch", "targets"}, [{"answers"}]),
    "epochs/*/chunks/*": ({"social_ids", "rows"}, []),
    "epochs/*/activation": (set(), []),
    "exchanges/*": ({"epoch", "social_id"}, [{"key", "ciphertexts"}]),
    "exchanges/*/ranking": ({"count", "ciphertexts"}, [{"positions", "keep_days"}]),
}


def canary():
    return f"canary{secrets.token_hex(16)}"


@pytest.fixture(scope="module")
def apis(demo):
    def client(party):
        headers = {"Authorization": f"Bearer {party['api_key']}"}
        hooks = {"response": [httpx.Response.raise_for_status]}
        url = f"{party['url']}/api/v1/"
        return httpx.Client(
            base_url=url, headers=headers, event_hooks=hooks, trust_env=False, timeout=60
        )

    status = demo.status()
    with client(status["recommender"]) as shop, client(status["provider"]) as network:
        yield shop, network


def social(shop, user_id):
    return shop.get("recommendations", params={"user_id": user_id}).json()["social"]


def new_epoch(demo, method):
    settings, line = demo.path / "recommender/settings.env", f"PPSR_EXCHANGE_METHOD={method}\n"
    if line not in settings.read_text():
        settings.write_text(line)
        demo.run("provider", "set-method", "recommender", method)
        demo.run("stop", "recommender")
        demo.run("start", "recommender")
    demo.run("new-epoch")
    states = "SELECT state, method FROM recommender_epoch"
    demo.eventually(lambda: demo.query(states) == [("serving", method)])


def plant_person(shop, network):
    """Someone with canaries for their ids and texts at both parties, who is a fan of `item`."""
    person = {name: canary() for name in ("user", "feature", "item", "title", "comment")}
    person |= {name: canary() for name in ("account", "post", "words", "reply")}
    person["social_id"] = network.post("consent", json={"account_id": person["account"]}).json()[
        "social_id"
    ]
    account = {"account_id": person["account"]}
    network.post("follows", json=[{"follower_id": person["account"], "followee_id": "acct-002"}])
    network.post("posts", json=[account | {"post_id": person["post"], "text": person["words"]}])
    reaction = {"post_id": "post-001", "type": "comment", "text": person["reply"]}
    network.post("reactions", json=[account | reaction])
    shop.post("items", json=[{"item_id": person["item"], "title": person["title"]}])
    fans = [f"reader-{n}" for n in range(100, 130)]
    shop.post("feedback", json=[{"user_id": fan, "item_id": person["item"]} for fan in fans])
    user = {"user_id": person["user"]}
    shop.post("feedback", json=[user | {"item_id": person["item"], "comment": person["comment"]}])
    shop.post("users", json=[user | {"social_id": person["social_id"], "town": person["feature"]}])
    return person


def test_the_demo_shows_a_personal_list_and_a_curl_line_that_works(demo):
    before, after = re.split(
        r"Before the exchange|After the exchange|The social network saw", demo.shown
    )[1:3]
    assert "Poetry" not in before
    assert after.count("Poetry") >= 6
    find_program("curl")
    line = shlex.split(re.search("curl .*", demo.shown)[0])
    answer = subprocess.run([*line, "--noproxy", "*"], capture_output=True, check=True).stdout
    assert len(json.loads(answer)["items"]) == 3


def test_recommend_writes_the_lists_that_the_api_gives(demo, apis, tmp_path):
    (tmp_path / "users.txt").write_text("reader-019\nreader-002\n")
    rows = demo.run("recommend", "--users", tmp_path / "users.txt", "-n", "5").splitlines()[1:]
    answers = {
        user: apis[0].get("recommendations", params={"user_id": user, "n": 5}).json()
        for user in ("reader-019", "reader-002")
    }
    assert {answer["social"] for answer in answers.values()} == {"ready"}
    assert rows == [
        f"{user},{rank},{item['item_id']},{item['score']},{item['source']}"
        for user, answer in answers.items()
        for rank, item in enumerate(answer["items"], start=1)
    ]


def test_the_consent_walkthrough_works(demo, apis):
    assert '"source":"social"' in demo.run_page("consent.md")[1]
    apis[0].post("users", json=[{"user_id": "reader-001", "social_id": "any call brings the news"}])
    demo.eventually(lambda: social(apis[0], "shopper-1") == "not_linked")


def test_with_the_provider_down_requests_are_answered_and_the_exchange_waits(demo, apis):
    shop, network = apis
    social_id = network.post("consent", json={"account_id": "patient"}).json()["social_id"]
    demo.run("stop", "provider")
    try:
        shop.post("users", json=[{"user_id": "patient", "social_id": social_id}])
        demo.eventually(lambda: social(shop, "patient") == "unavailable")
        assert len(shop.get("recommendations", params={"user_id": "patient"}).json()["items"]) == 10
        assert "is live" in demo.run("train", "--force")
    finally:
        demo.run("start", "provider")
    # Reading the export starts nothing, so the exchange has to finish by itself.
    demo.eventually(
        lambda: shop.get("users/export", params={"user_id": "patient"}).json()["social_list"]
    )


@pytest.fixture
def traffic(demo):
    """Pairs through a proxy. Yields each call's route, request, reply and all of its bytes."""
    calls, provider_url = [], demo.status()["provider"]["url"]

    class Recorder(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            url, headers = provider_url + self.path, dict(self.headers)
            reply = httpx.put(url, content=body, headers=headers, trust_env=False, timeout=60)
            route = re.sub(r"/[0-9a-f-]+(?=/|$)", "/*", self.path.removeprefix("/exchange/v1/"))
            envelope = f"{self.path} {self.headers} {reply.headers.multi_items()}".encode()
            calls.append((route, body, reply.content, envelope))
            self.send_response(reply.status_code)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

    pair_with = "UPDATE recommender_provider SET url = %s"
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        demo.query(pair_with, f"http://127.0.0.1:{proxy.server_port}")
        yield calls
        demo.query(pair_with, provider_url)
        proxy.shutdown()


def decoded(body):
    """The body, and what each of its strings would be as base64."""
    parts = [body]
    for text in re.findall(rb'"([A-Za-z0-9+/]{8,}=*)"', body):
        with suppress(ValueError):
            parts.append(base64.b64decode(text))
    return b"".join(parts)


def test_the_traffic_has_exactly_the_protocols_fields_and_nothing_private(demo, apis, traffic):
    shop, network = apis
    people = []
    for method in ("direct", "stored_rows"):
        new_epoch(demo, method)
        people.append(plant_person(shop, network))
        demo.eventually(lambda: social(shop, people[-1]["user"]) == "ready")
    # Two routes are called only by the poll of every minute, which may or may not have come by.
    shop.post("users", json=[{"user_id": people[0]["user"], "social_id": ""}])
    demo.run("shell", "-c", "from recommender.exchange import client; client.poll_notices()")

    seen = set()
    for route, request, reply, _ in traffic:
        request_fields, reply_fields = FIELDS[route]
        assert json.loads(request).keys() == request_fields | {"version"}
        if reply and "code" not in (fields := json.loads(reply)):
            assert fields.pop("version") == 2
            assert fields.keys() in reply_fields
            assert fields.get("key", dict.fromkeys(KEY)).keys() == KEY
            for answer in fields.get("answers", []):
                assert (
                    answer.keys() == {"type", "ciphertext", "mu", "keep_days"} or "code" in answer
                )
            seen.add(frozenset(fields))
    assert {route for route, *_ in traffic} == FIELDS.keys()
    assert seen == {frozenset(fields) for _, replies in FIELDS.values() for fields in replies}

    everything = b"".join(decoded(part) for _, *parts in traffic for part in parts)
    for person in people:
        assert [name for name, text in person.items() if text.encode() in everything] == [
            "social_id"
        ]
    assert not re.search(rb"reader-|book-|acct-|post-", everything)


def test_an_erased_person_is_found_nowhere(demo, apis):
    shop, network = apis
    person = plant_person(shop, network)
    new_epoch(demo, "stored_rows")
    demo.eventually(lambda: social(shop, person["user"]) == "ready")
    theirs = {
        "recommender": ["user", "social_id", "feature", "comment"],
        "provider": ["account", "social_id", "post", "words", "reply"],
    }

    def found(party):
        stored = demo.everything_stored(party)
        return [name for name in theirs[party] if person[name].encode() in stored]

    assert {party: found(party) for party in theirs} == theirs
    shop.delete("users", params={"user_id": person["user"]})
    network.delete("accounts", params={"account_id": person["account"]})
    demo.run("train", "--force")
    assert {party: found(party) for party in theirs} == {"recommender": [], "provider": []}


@pytest.mark.parametrize("party", ["recommender", "provider"])
def test_a_private_key_is_stored_only_sealed_and_is_in_no_export(demo, party, tmp_path):
    demo.run(*["provider"][: party == "provider"], "export", tmp_path)
    stored = demo.everything_stored(party) + b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    cipher = AESGCM(hashlib.sha256(demo.settings(party)["PPSR_KEY_SECRET"].encode()).digest())
    # The bases have no secret.
    private = "SELECT fingerprint, sealed FROM ppsr_privacy_key WHERE purpose <> 'bases'"
    keys = demo.query(private, party=party)
    assert keys
    for fingerprint, sealed in keys:
        body = sealed.partition(b"\0")[2]
        secret = cipher.decrypt(body[:12], body[12:], fingerprint.encode())[:128]
        forms = [
            secret,
            secret.hex().encode(),
            base64.b64encode(secret[:30]),
            b"%d" % int.from_bytes(secret),
        ]
        assert not any(form in stored for form in forms)
