"""A recommender on several hosts, each a network namespace. It needs root, iproute2 and Caddy."""

import os
import pwd
import secrets
import signal
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import psutil
import psycopg

from ppsr_tools.stack import runtime
from ppsr_tools.stack.application import CELERY, GUNICORN, SCHEDULER
from ppsr_tools.stack.program import Program, comes_true, home_environment, python_module
from ppsr_tools.stack.services import SUPERUSER, Cluster, redis_program

# The caller's own namespace has the balancer, Redis and the clients.
# It is connected to nothing else.
NETWORK, OWN = "192.0.2", "192.0.2.1"
BALANCER = f"http://{OWN}:8000"
CADDYFILE = """{{
    admin off
}}
{url} {{
    reverse_proxy {servers} {{
        health_uri /health/ready
        health_interval 1s
        health_timeout 2s
        lb_try_duration 1s
        transport http {{
            dial_timeout 500ms
        }}
    }}
}}
"""


def run(*argv: object, **options: object) -> str:
    done = subprocess.run([*map(str, argv)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{argv} failed. {done.stderr}")
    return done.stdout


@dataclass
class Host:
    name: str
    address: str
    # The process that keeps its namespace.
    pid: int

    @property
    def enter(self) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--net"]

    def unplug(self) -> None:
        """Its packets vanish, and nobody is told."""
        run("ip", "link", "set", self.name, "nomaster")


class Site:
    """Two databases, of which the second is a synchronous standby, and two application hosts."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder, self.cleanup, self.password = folder, cleanup, secrets.token_hex(32)
        runtime.ensure_installed()
        for command in (
            "link set lo up",
            "link add switch type bridge",
            f"address add {OWN}/24 dev switch",
            "link set switch up",
        ):
            run("ip", *command.split())
        names = "primary", "standby", "first", "second"
        self.primary, self.standby, *self.apps = (
            self._host(name, number) for number, name in enumerate(names, start=2)
        )
        databases = f"{self.primary.address},{self.standby.address}"
        self.env = home_environment(folder) | {
            "DJANGO_SETTINGS_MODULE": "ppsr_site.settings.recommender",
            "DATABASE_URL": f"postgresql://{SUPERUSER}:{self.password}@{databases}/postgres"
            "?sslmode=disable",
            "REDIS_URL": f"redis://:{self.password}@{OWN}:6379/0",
            "PPSR_ALLOWED_HOSTS": ",".join([OWN, *(host.address for host in self.apps)]),
            "PPSR_HTTPS": "false",
            "PPSR_WEB_PROCESSES": "1",
            "LD_LIBRARY_PATH": str(runtime.openmp_folder(folder)),
            **dict.fromkeys(["PPSR_SECRET_KEY", "PPSR_KEY_SECRET"], self.password),
        }

    def _host(self, name: str, number: int) -> Host:
        keeper = self._start(self._program(name, ["unshare", "--net", "sleep", "infinity"], {}))
        own = Path("/proc/self/ns/net").readlink()
        comes_true(lambda: Path(f"/proc/{keeper.pid}/ns/net").readlink() != own)
        host = Host(name, f"{NETWORK}.{number}", keeper.pid)
        run("ip", *f"link add {name} type veth peer name eth0 netns {host.pid}".split())
        run("ip", *f"link set {name} master switch up".split())
        for command in (f"address add {host.address}/24 dev eth0", "link set eth0 up"):
            run(*host.enter, "ip", *command.split())
        return host

    def _program(self, name: str, argv: list[str], env: dict[str, str]) -> Program:
        env = env or {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        return Program(name, argv, self.folder, self.folder / f"{name}.log", env)

    def _start(self, program: Program) -> subprocess.Popen[bytes]:
        process = program.spawn(start_new_session=True)
        self.cleanup.callback(kill, process)
        program.wait_until_ready(process)
        return process

    def start_databases(self) -> None:
        first = Cluster(self.folder / "primary", self.folder / "primary.log", 5432, self.password)
        first.create_if_missing()
        with (first.folder / "pg_hba.conf").open("a") as rules:
            rules.write("host all,replication all samenet scram-sha-256\n")
        self._start_database(first, self.primary)
        second = replace(first, folder=self.folder / "standby", log=self.folder / "standby.log")
        copy = f"--pgdata={second.folder}", "--write-recovery-conf", "--checkpoint=fast"
        run(runtime.executable("pg_basebackup"), f"--dbname={self._url(self.primary)}", *copy)
        second.create_if_missing()
        self._start_database(second, self.standby)
        self.sql(self.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.sql(self.primary, "SELECT pg_reload_conf()")
        is_synchronous = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"
        assert comes_true(lambda: self.sql(self.primary, is_synchronous))

    def _start_database(self, cluster: Cluster, host: Host) -> None:
        program, user = cluster.program(), pwd.getpwnam("nobody")
        argv = [*host.enter, f"--setuid={user.pw_uid}", f"--setgid={user.pw_gid}", *program.argv]

        def answers() -> bool:
            with suppress(psycopg.OperationalError):
                return bool(self.sql(host, "SELECT 1"))
            return False

        argv.append(f"--listen_addresses={host.address}")
        self._start(replace(program, argv=argv, user=None, is_ready=answers))

    def _url(self, host: Host) -> str:
        return f"postgresql://{SUPERUSER}:{self.password}@{host.address}/postgres?sslmode=disable"

    def sql(self, host: Host, query: str) -> list[tuple[object, ...]]:
        with psycopg.connect(self._url(host), autocommit=True) as connection:
            cursor = connection.execute(query.encode())
            return cursor.fetchall() if cursor.description is not None else []

    def ppsr(self, *arguments: object) -> str:
        return run(*python_module("ppsr_site"), *arguments, env=self.env)

    def start_redis(self) -> None:
        redis = redis_program("redis", self.folder, self.folder / "redis.log", 6379, self.password)
        self._start(replace(redis, argv=[*redis.argv, "--bind", OWN, "127.0.0.1"]))

    def start_web(self, host: Host) -> subprocess.Popen[bytes]:
        argv = [*host.enter, *GUNICORN, f"--bind={host.address}:8000"]
        env = self.env | {"PROMETHEUS_MULTIPROC_DIR": str(self.folder / f"{host.name}-metrics")}
        program = self._program(f"{host.name}-web", argv, env)
        return self._start(
            replace(program, is_ready=lambda: is_ready(f"http://{host.address}:8000"))
        )

    def start_worker(self, host: Host) -> subprocess.Popen[bytes]:
        options = "--queues=batch", "--concurrency=1", f"--hostname={host.name}", "--without-mingle"
        argv = [*host.enter, *CELERY, "worker", *options]
        return self._start(self._program(f"{host.name}-worker", argv, self.env))

    def start_beat(self) -> None:
        self._start(self._program("beat", [*CELERY, "beat", SCHEDULER], self.env))

    def start_balancer(self) -> None:
        servers = " ".join(f"{host.address}:8000" for host in self.apps)
        (self.folder / "Caddyfile").write_text(CADDYFILE.format(url=BALANCER, servers=servers))
        program = self._program("caddy", ["caddy", "run"], {})
        self._start(replace(program, is_ready=lambda: is_ready(BALANCER)))


def is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health/ready", trust_env=False).is_success
    return False


def kill(process: subprocess.Popen[bytes]) -> None:
    """With its children, and without warning."""
    if process.poll() is None:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)
        process.wait()
