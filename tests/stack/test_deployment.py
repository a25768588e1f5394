"""The Compose files' commands on outside servers, and a move from there into a fresh home."""

import json
import re
import socket
import ssl
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from ppsr_site.web import dispatch
from ppsr_tools.demo.client import DATA
from tests.services import running_services
from tests.stack.compose import DOCKER, Deployment, services_of
from tests.stack.proxy import running_caddy

pytestmark = pytest.mark.slow

PARTIES = ["recommender", "provider", "hub"]
NEWCOMERS = (DATA / "newcomers.txt").read_text().split()


@pytest.fixture(scope="module")
def parties(tmp_path_factory):
    with running_services() as servers, ExitStack() as cleanup:
        made = {
            party: Deployment(party, tmp_path_factory.mktemp(party), servers, number)
            for number, party in enumerate(PARTIES)
        }
        provider = made["provider"]
        provider.proxy = cleanup.enter_context(running_caddy(provider.address, provider.folder))
        made["recommender"].env["SSL_CERT_FILE"] = provider.proxy.authority
        try:
            for deployment in made.values():
                deployment.up()
            yield made
        finally:
            for deployment in made.values():
                deployment.down()


@pytest.fixture(scope="module")
def shop(parties, home):
    """The recommender's API as its proxy would call it, paired over HTTPS, loaded and trained."""
    recommender, provider = parties["recommender"], parties["provider"]
    home.eventually(lambda: home.answers(provider.url) and home.answers(recommender.url))
    pairing = ["ppsr", "pair", provider.proxy.url]
    credential = provider.ppsr("add-partner", "recommender")
    distrusting = recommender.attempt(pairing, credential, SSL_CERT_FILE="")
    assert "its certificate is refused: unable to get local issuer" in distrusting.stderr
    recommender.run(pairing, credential)
    provider.ppsr("load", DATA / "provider")
    recommender.ppsr("load", DATA / "recommender")
    recommender.ppsr("train")
    key = recommender.ppsr("create-key", "app", "--scopes", "read").strip()
    headers = {
        "Authorization": f"Bearer {key}",
        "Host": "recommender.example",
        "X-Forwarded-Proto": "https",
        "Connection": "close",
    }
    with httpx.Client(
        base_url=recommender.url, headers=headers, trust_env=False, timeout=60
    ) as client:
        yield client


def social_list(home, client, user):
    def answer():
        return client.get("/api/v1/recommendations", params={"user_id": user}).json()

    home.eventually(lambda: answer()["social"] == "ready")
    return [item["item_id"] for item in answer()["items"]]


@pytest.mark.parametrize("party", PARTIES)
def test_only_the_web_server_is_published_and_only_on_loopback(party):
    services = services_of(party)
    ((port,),) = (each["ports"] for each in services.values() if "ports" in each)
    assert port.startswith("${PPSR_LISTEN:-127.0.0.1:")
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["migrate"]
    assert "\nUSER 10001\n" in (DOCKER / "Dockerfile").read_text()


@pytest.mark.parametrize("party", PARTIES)
def test_a_party_is_healthy_and_passes_the_deployment_checks(parties, home, party):
    deployment = parties[party]
    # A ping loads Django, so it comes last, and only one worker gets it.
    for name in ["web", "beat", "exchange" if party == "provider" else "batch"]:
        home.eventually(lambda name=name: deployment.is_healthy(name))
    shown = deployment.ppsr("check", "--deploy", "--fail-level=WARNING")
    # The two ask for HSTS on every subdomain, and for its preloading.
    assert "no issues (2 silenced)" in shown
    probe = {"headers": {"Host": "10.1.2.3:8000"}, "trust_env": False}
    assert httpx.get(f"{deployment.url}/health/ready", **probe).status_code == 200
    assert httpx.get(f"{deployment.url}/admin/", **probe).status_code == 400


def test_the_proxy_and_the_database_fit_the_web_server():
    gunicorn = (DOCKER.parent / "ppsr_site/gunicorn_config.py").read_text()
    minutes = re.search(r"keepalive (\d+)m", (DOCKER / "Caddyfile").read_text())[1]
    assert 60 * int(minutes) < int(re.search(r"keepalive = (\d+)", gunicorn)[1])
    command = " ".join(services_of("recommender")["postgres"]["command"])
    allowed = int(re.search(r"max_connections=(\d+)", command)[1])
    # A process also has a thread for probes, one for checks, and one that loads models.
    assert allowed > 12 * (dispatch.QUICK_THREADS + dispatch.OTHER_THREADS + 3) + 50


def test_no_process_starts_without_a_secret(parties):
    hub = parties["hub"]
    for name in ("migrate", "web", "batch"):
        done = hub.attempt(hub.services[name]["command"], PPSR_KEY_SECRET="")
        assert done.returncode
        assert "PPSR_KEY_SECRET is not set" in done.stderr


def test_a_command_as_the_wrong_party_changes_nothing(parties):
    done = parties["provider"].attempt(["ppsr", "migrate"], DJANGO_SETTINGS_MODULE="")
    assert done.returncode
    assert "is the database of a provider" in done.stderr


def test_the_proxy_shows_the_admin_only_to_this_machine(parties, home):
    provider = parties["provider"]
    home.eventually(lambda: home.answers(provider.url))

    def client(address):
        trusted = ssl.create_default_context(cafile=provider.proxy.authority)
        transport = httpx.HTTPTransport(verify=trusted, local_address=address)
        return httpx.Client(base_url=provider.proxy.url, transport=transport, timeout=60)

    with client("127.0.0.1") as operator, client("127.0.0.2") as stranger:
        login = operator.get("/admin/login/")
        assert login.status_code == 200
        assert login.headers["Strict-Transport-Security"] == "max-age=31536000"
        assert stranger.get("/api/docs").status_code == 200
        assert stranger.get("/api/v1/accounts").status_code == 401
        assert "does not offer connections" in stranger.get("/connections/").text
        assert stranger.get("/static/connections/pages.css").status_code == 200
        assert stranger.get("/connections/%2e%2e/admin/login/").status_code in (403, 404)
        for path in ("/", "/admin/login/", "/%61dmin/login/", "/metrics"):
            claim = {"X-Forwarded-For": "127.0.0.1"}
            assert stranger.get(path, headers=claim).status_code == 403
        assert stranger.get("/api/admin/login/", headers={"SCRIPT_NAME": "/api"}).status_code == 404


def test_an_exchange_shows_in_the_metrics_and_no_one_in_the_logs(parties, shop, home):
    recommender = parties["recommender"]
    social_list(home, shop, NEWCOMERS[0])
    for _ in range(30):
        shop.get("/api/v1/popular-items")
    metrics = shop.get("/metrics").text
    assert (
        'ppsr_requests_total{method="GET",route="/api/v1/popular-items",status="200"} 30.0'
        in metrics
    )
    assert 'ppsr_exchanges{state="done"} 1.0' in metrics
    assert "ppsr_provider_up 1.0" in metrics
    plain = shop.get("/api/v1/users", headers={"X-Forwarded-Proto": "http"})
    assert plain.headers["Location"] == "https://recommender.example/api/v1/users"

    # A space that a client forgot to encode is refused by gunicorn itself.
    with socket.create_connection((shop.base_url.host, shop.base_url.port)) as connection:
        connection.sendall(b"GET /api/v1/users?user_id=reader- reader- HTTP/1.1\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    logs = {name: recommender.log(name) for name in recommender.processes}
    assert "not valid HTTP" in logs["web"]
    assert "reader-" not in str(logs)
    asked = {json.loads(line).get("request_id") for line in logs["web"].splitlines()}
    (began,) = set(re.findall(r'"request_id": "(\w+)"', logs["exchange"]))
    assert began in asked


@pytest.mark.parametrize("party", PARTIES)
def test_the_workers_write_a_carry_over_file_to_the_volume(parties, home, party):
    deployment = parties[party]
    compose = yaml.safe_load((DOCKER / party / "compose.yaml").read_text())
    assert "carry-over" in compose["volumes"]
    for name in deployment.services.keys() & {"migrate", "exchange", "batch"}:
        service = deployment.services[name]
        mounted = service["environment"]["PPSR_CARRY_OVER_DIR"]
        assert service["volumes"] == [f"${{PPSR_CARRY_OVER_DIR:-carry-over}}:{mounted}"]
    folder = Path(deployment.env["PPSR_CARRY_OVER_DIR"])
    home.eventually(lambda: list(folder.glob(f"{party}.*.carry")))


def test_both_halves_move_to_a_fresh_home_and_go_on(parties, shop, stack, tmp_path):
    listed = social_list(stack, shop, NEWCOMERS[0])
    for party, prefix in [("provider", ["provider"]), ("recommender", [])]:
        parties[party].ppsr("backup", file := tmp_path / party)
        parties[party].down()
        secret = parties[party].env["PPSR_KEY_SECRET"]
        stack.run(*prefix, "restore", file, "--replace", PPSR_OLD_KEY_SECRET=secret)

    moved = stack.status()["recommender"]
    # The app's own key has come along, and the one that `status` shows works too.
    keys = [shop.headers["Authorization"], f"Bearer {moved['api_key']}"]
    for key, user in zip(keys, NEWCOMERS, strict=False):
        with httpx.Client(
            base_url=moved["url"], headers={"Authorization": key}, trust_env=False, timeout=60
        ) as client:
            assert (social_list(stack, client, user) == listed) == (user == NEWCOMERS[0])


def test_the_documented_restore_moves_a_party_to_a_new_secret(parties):
    hub = parties["hub"]
    hub.ppsr(
        "create", "Books", "--features", "age", "--url", "https://hub.example", "--founder", "a"
    )
    hub.ppsr("backup", "hub.backup")
    hub.down()
    page = (DOCKER.parent / "docs/operations.md").read_text()
    (service,) = set(
        re.findall(r"(\w+)(?: \\\n +| )ppsr restore", page.partition("### With Compose")[2])
    )
    # Compose starts what a service depends on first, and `migrate` refuses the new secret.
    assert "migrate" not in hub.services[service]["depends_on"]
    old_secret, hub.env["PPSR_KEY_SECRET"] = hub.env["PPSR_KEY_SECRET"], "a new secret " * 4
    hub.ppsr("restore", "hub.backup", "--replace", PPSR_OLD_KEY_SECRET=old_secret)
    hub.run(hub.services["migrate"]["command"])
