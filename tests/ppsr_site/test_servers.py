"""TLS to a real PostgreSQL and a real Redis, and Redis on a socket."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import kombu
import psycopg
import pytest
import redis

from ppsr_site.settings import servers
from ppsr_tools.stack import runtime
from ppsr_tools.stack.addresses import free_port
from ppsr_tools.stack.program import comes_true
from ppsr_tools.stack.services import SUPERUSER, Cluster
from tests.certificates import Authority
from tests.services import Server


@pytest.fixture(autouse=True)
def authority(tmp_path, monkeypatch):
    runtime.ensure_installed()
    for name in ("PGHOST", "PGSSLMODE", "PGSSLROOTCERT", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return Authority(tmp_path)


@pytest.mark.parametrize(
    ("address", "env", "mode"),
    [
        ("db.example/ppsr", {}, "verify-full"),
        ("10.0.0.5/ppsr", {}, "verify-full"),
        ("/ppsr?host=db.example", {}, "verify-full"),
        ("/ppsr", {"PGHOST": "db.example"}, "verify-full"),
        ("postgres/ppsr", {}, "verify-full"),
        ("db.example/ppsr?sslmode=disable", {}, "disable"),
        ("db.example/ppsr", {"PGSSLMODE": "require"}, None),
        ("postgres/ppsr", {"COMPOSE_PROFILES": "bundled"}, None),
        ("localhost/ppsr", {}, None),
        ("[::1]:5432/ppsr", {}, None),
        ("//run/postgresql/ppsr", {}, None),
    ],
)
def test_only_a_database_on_this_machine_is_trusted_unasked(monkeypatch, address, env, mode):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert servers.database(f"postgresql://{address}")["OPTIONS"].get("sslmode") == mode


def test_of_several_servers_the_one_that_takes_writes_is_chosen():
    options = [servers.database(f"postgresql://{each}/ppsr")["OPTIONS"] for each in ("a,b", "a")]
    assert [each.get("target_session_attrs") for each in options] == ["read-write", None]


@pytest.mark.slow
def test_a_remote_postgresql_must_show_a_good_certificate(
    authority, tmp_path, monkeypatch, request
):
    cluster = Cluster(tmp_path / "data", tmp_path / "log", free_port(), "secret", durable=False)
    cluster.create_if_missing()
    certificate = authority.issue("db.test")
    for name in ("server.crt", "server.key"):
        copy = shutil.copy(certificate, cluster.folder / name)
        os.chown(copy, cluster.folder.stat().st_uid, -1)
    server = Server(replace(cluster.program(), argv=[*cluster.program().argv, "--ssl=on"]))
    request.addfinalizer(server.stop)
    server.start()

    def connect(host):
        config = servers.database(f"postgresql://{host}/postgres")
        login = {"user": SUPERUSER, "password": "secret", "port": cluster.port}
        with psycopg.connect(host=host, hostaddr="127.0.0.1", **login, **config["OPTIONS"]) as made:
            return made.pgconn.ssl_in_use

    with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
        connect("db.test")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    assert connect("db.test")
    with pytest.raises(psycopg.OperationalError, match="does not match host name"):
        connect("other.test")


def pings(url):
    """What the rate limits' client and Celery's each say of that REDIS_URL."""
    url = servers.redis_url(url)
    broker = kombu.Connection(servers.broker_url(url), transport_options={"max_retries": 0})
    said = []
    for client in (lambda: redis.Redis.from_url(url), lambda: broker.channel().client):
        try:
            said.append(f"database {client().client_info()['db']}")
        except (redis.RedisError, kombu.exceptions.OperationalError) as error:
            said.append(str(error))
    return said


def test_redis_is_reached_over_verified_tls_or_a_socket(authority, monkeypatch, request):
    # A socket's path must be short.
    folder = tempfile.TemporaryDirectory()
    request.addfinalizer(folder.cleanup)
    port, certificate, socket = free_port(), authority.issue("localhost"), Path(folder.name, "s")
    options = {"port": 0, "bind": "127.0.0.1", "tls-port": port, "tls-auth-clients": "no"}
    options |= {"tls-cert-file": certificate, "tls-key-file": certificate}
    options |= {"unixsocket": socket, "requirepass": "secret", "save": ""}
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    server = subprocess.Popen([runtime.executable("redis-server"), *words], cwd=folder.name)
    request.addfinalizer(server.wait)
    request.addfinalizer(server.terminate)
    assert comes_true(socket.exists, timeout=30)

    works, url = ["database 3"] * 2, f"rediss://:secret@localhost:{port}/3"
    assert pings(f"unix://:secret@{socket}?db=3") == works
    assert pings(f"unix://{socket}?db=3&password=secret") == works
    assert all("certificate verify failed" in each for each in pings(url))
    assert pings(f"{url}?ssl_cert_reqs=none") == works
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    assert pings(url) == works
    assert all("mismatch" in each for each in pings(url.replace("localhost", "127.0.0.1")))
