import json
import re
import shlex
import signal
import subprocess
import textwrap
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import redis

from ppsr_party.home import generated_env_file
from ppsr_tools.stack import control
from ppsr_tools.stack.program import comes_true
from tests.programs import find_program

CHECKOUT = Path(__file__).parents[2]


class Home:
    """A home, used as an operator would: through the `ppsr` command and HTTP."""

    def __init__(self, path):
        self.path = path

    def popen(self, *arguments, **extra_env):
        argv, env = control.ppsr_command(self.path, *arguments)
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, env=env | extra_env, stdout=pipe, stderr=pipe, text=True)

    def attempt(self, *arguments, **extra_env):
        process = self.popen(*arguments, **extra_env)
        output = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def run(self, *arguments, **extra_env):
        result = self.attempt(*arguments, **extra_env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_page(self, page, then="", **extra_env):
        """Run the shell examples of a page in docs/. Returns them, and what they printed."""
        find_program("curl")
        blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
        argv, env = control.ppsr_command(self.path)
        script = "\n".join(
            [f'ppsr() {{ {shlex.join(argv)} "$@"; }}', *map(textwrap.dedent, blocks), then]
        )
        argv = [find_program("bash"), "-euo", "pipefail", "-c", script]
        env |= {"no_proxy": "127.0.0.1", **extra_env}
        done = subprocess.run(argv, cwd=CHECKOUT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return script, done.stdout

    def database(self, party="recommender", **options):
        return psycopg.connect(self.settings(party)["DATABASE_URL"], autocommit=True, **options)

    def query(self, statement, *values, party="recommender"):
        with self.database(party) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def social_id_of(self, user_id):
        query = "SELECT social_id FROM recommender_user WHERE external_id = %s"
        return self.query(query, user_id)[0][0]

    def tables(self, party):
        """The bytes of all the cells of each table, by its name."""
        found = {}
        names = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        with self.database(party) as db:
            for (table,) in db.execute(names).fetchall():
                cells = [cell for row in db.execute(f"SELECT * FROM {table}") for cell in row]
                parts = [each if isinstance(each, bytes) else str(each).encode() for each in cells]
                found[table] = b"\n".join(parts)
        return found

    def outside_tables(self, party):
        """All of a party's Redis, and every file of the home but PostgreSQL's own."""
        with redis.Redis.from_url(self.settings(party)["REDIS_URL"]) as store:
            store.config_set("rdbcompression", "no")
            parts = [key + (store.dump(key) or b"") for key in store.scan_iter()]
        for path in self.path.rglob("*"):
            if path.is_file() and "postgres" not in path.relative_to(self.path).parts:
                parts.append(path.read_bytes())
        return b"\n".join(parts)

    def everything_stored(self, party):
        return b"\n".join([*self.tables(party).values(), self.outside_tables(party)])

    def status(self):
        return json.loads(self.run("status", "--json"))

    def settings(self, party):
        lines = generated_env_file(self.path, party).read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if not line.startswith("#"))

    def processes(self):
        """Found without the stack's own records, so that a process it forgot is found too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.path):
                    found.append(process)
        return found

    @staticmethod
    def answers(url):
        try:
            return httpx.get(f"{url}/health/ready", trust_env=False, timeout=30).is_success
        except httpx.TransportError:
            return False

    @staticmethod
    def eventually(condition):
        assert comes_true(condition, timeout=120, interval=0.1), "it never happened"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home with spaces in its name, too long for a socket, inside a private folder."""
    private = tmp_path_factory.mktemp("private").resolve()
    private.chmod(0o700)
    home = Home(private / ("a long name " * 12).strip() / "ppsr home")
    yield home
    control.down(home.path)


@pytest.fixture(scope="module")
def stack(home):
    """A home whose stack is up and empty."""
    home.run("up", "--detach")
    return home


@pytest.fixture(scope="module")
def demo(home):
    """The demo's own home, with `shown` as what it printed."""
    demo = type(home)(home.path / "demo")
    with home.popen("demo") as process:
        try:
            lines = []
            while not lines or "To browse" not in lines[-1]:
                lines.append(process.stdout.readline())
                assert lines[-1], process.stderr.read()
            demo.shown = "".join(lines)
            yield demo
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
    assert process.returncode == 0
    assert home.processes() == []
