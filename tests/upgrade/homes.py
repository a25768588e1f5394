"""A home that either version runs on, used only from outside."""

import csv
import io
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg

CHECKOUT = Path(__file__).parents[2]
# Each party's folder in the home, and the words that address a command to it.
PARTIES = {
    "provider": ["provider"],
    "hub": ["hub"],
    "recommender": [],
    "member-b": ["member", "b"],
}
TIMEOUT_SECONDS = 600


def environment():
    """Without the test run's own settings, and without a path to the other version's code."""
    withheld = ("PPSR_", "DJANGO_", "PYTHON", "VIRTUAL_ENV", "DATABASE_URL", "REDIS_URL")
    return {
        name: value
        for name, value in os.environ.items()
        if name == "PPSR_CACHE" or not name.startswith(withheld)
    } | {"no_proxy": "127.0.0.1"}


def succeed(argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options)
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@dataclass
class Home:
    """A home, and the folder that holds the `ppsr` command of the version that runs on it."""

    path: Path
    programs: Path

    @property
    def environment(self):
        search_path = f"{self.programs}:{os.environ['PATH']}"
        return environment() | {"PPSR_HOME": str(self.path), "PATH": search_path}

    def run(self, *arguments, stdin=""):
        return succeed([self.programs / "ppsr", *arguments], env=self.environment, input=stdin)

    def run_together(self, *commands):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda arguments: self.run(*arguments), commands))

    def switch_parties(self, verb):
        """`start` or `stop`. The databases stay up, and nothing writes to a stopped party's."""
        self.run_together(*([verb, party.removeprefix("member-")] for party in PARTIES))

    def status(self):
        """Each party's entry in `status --json`, under its name in PARTIES."""
        status = json.loads(self.run("status", "--json"))
        status["member-b"] = status["members"]["b"]
        return {party: status[party] for party in PARTIES}

    def database(self, party):
        lines = (self.path / party / "stack.env").read_text().splitlines()
        settings = dict(line.split("=", 1) for line in lines if "=" in line)
        return psycopg.connect(settings["DATABASE_URL"], options="-c TimeZone=UTC")

    def settings_only(self, path):
        """A home that reaches the same databases but has none of this one's other files."""
        for party in PARTIES:
            (path / party).mkdir(mode=0o700, parents=True)
            shutil.copy(self.path / party / "stack.env", path / party)
        return Home(path, self.programs)

    def query(self, party, statement, values=None):
        with self.database(party) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def lists(self, users, source, *options):
        """The items that one source gives each user, best first, without any that only fill up."""
        arguments = ["--users", "/dev/stdin", "--source", source, *options]
        output = self.run("recommend", *arguments, stdin="\n".join(users))
        lists = {user: [] for user in users}
        for row in csv.DictReader(io.StringIO(output)):
            if row["source"] == source:
                lists[row["user_id"]].append(row["item_id"])
        return lists


# The servers restart, so no connection is kept.
_client = httpx.Client(timeout=60, trust_env=False, headers={"Connection": "close"})


def call(party, method, route, body=None, *, key=None, expect=200, **query):
    """Calls the API. `party` is an entry of `Home.status`."""
    response = _client.request(
        method,
        f"{party['url']}/api/v1/{route}",
        params=query,
        json=body,
        headers={"Authorization": f"Bearer {key or party['api_key']}"},
    )
    assert response.status_code == expect, f"{method} {route}: {response.text}"
    return response.json() if response.content else None


def python(script):
    """The arguments of the command that runs a script inside a party."""
    return ["shell", "--no-imports", "--command", script]


def item_ids(answer):
    return [item["item_id"] for item in answer["items"]]


@contextmanager
def logged_in(party, user, password):
    with httpx.Client(base_url=party["admin_url"], timeout=60, trust_env=False) as browser:
        submit(browser, "login/", username=user, password=password)
        yield browser


def submit(browser, page, *, expect=302, **fields):
    """Sends one of the admin's forms, which redirects if it is accepted."""
    browser.get(page).raise_for_status()
    token = next(value for name, value in browser.cookies.items() if "csrf" in name)
    response = browser.post(page, data=fields | {"csrfmiddlewaretoken": token})
    assert response.status_code == expect, f"{browser.base_url}{page}: {response.status_code}"
