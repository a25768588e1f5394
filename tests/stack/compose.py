"""Runs a Compose file's own commands as processes, on a PostgreSQL and a Redis that are given."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import yaml

from ppsr_tools.stack.addresses import free_port

DOCKER = Path(__file__).parents[2] / "docker"
_VARIABLE = re.compile(r"\$\$|\$\{(\w+):([-?])([^}]*)\}")


def services_of(party):
    folder = DOCKER / party
    services = yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    for name, service in services.items():
        base = service.pop("extends")
        services[name] = (
            yaml.safe_load((folder / base["file"]).read_text())["services"][base["service"]]
            | service
        )
    return services


class Deployment:
    def __init__(self, party, folder, servers, redis_database):
        self.party, self.folder, self.services = party, folder, services_of(party)
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.processes = {}
        subprocess.run([DOCKER / "new-env", f"{party}.example"], cwd=folder, check=True)
        lines = (folder / ".env").read_text().splitlines()
        with psycopg.connect(servers.database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {party}")
        self.env = dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line)) | {
            "DATABASE_URL": f"{servers.database_url.rpartition('/')[0]}/{party}",
            "REDIS_URL": f"{servers.redis_url.rpartition('/')[0]}/{redis_database}",
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PPSR_EXCHANGE_PROCESSES": "1",
            "PPSR_TRAINING_EXCHANGES": "0",
        }
        self.env |= self.services["migrate"]["environment"]
        # A folder stands in for the volume.
        self.env["PPSR_CARRY_OVER_DIR"] = f"{folder}{self.env['PPSR_CARRY_OVER_DIR']}"

    def _argv(self, words):
        def value(match):
            return "$" if match[0] == "$$" else self.env.get(match[1], match[3])

        # There is no container to keep the fixed port to itself.
        words = [re.sub(r"[\d.]+:8000", self.address, word) for word in words]
        return [_VARIABLE.sub(value, word) for word in words]

    def attempt(self, words, given="", **env):
        options = {"env": self.env | env, "cwd": self.folder, "capture_output": True, "text": True}
        return subprocess.run(self._argv(words), input=given, timeout=300, **options)

    def run(self, words, given="", **env):
        done = self.attempt(words, given, **env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ppsr(self, *arguments, given="", **env):
        prefix = self.services["migrate"]["command"][:-2]
        return self.run([*prefix, *map(str, arguments)], given, **env)

    def up(self):
        self.run(self.services["migrate"]["command"])
        for name, service in self.services.items():
            if "migrate" in service.get("depends_on", ()):
                with (self.folder / f"{name}.log").open("a") as log:
                    self.processes[name] = subprocess.Popen(
                        self._argv(service["command"]),
                        env=self.env,
                        cwd=self.folder,
                        stdout=log,
                        stderr=log,
                    )

    def is_healthy(self, name):
        kind, *words = self.services[name]["healthcheck"]["test"]
        return self.attempt(["sh", "-c", *words] if kind == "CMD-SHELL" else words).returncode == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def down(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait(120)
        self.processes = {}
