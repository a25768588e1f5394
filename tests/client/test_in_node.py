"""The JavaScript client as a Node project gets it: from its packed archive."""

import gzip
import json
import os
import subprocess

import pytest

from recommender.models import Feedback
from tests.programs import JS_CLIENT, find_node_file, find_program
from tests.shop import fill

pytestmark = pytest.mark.slow

PROGRAM = """
import { Client, PpsrError, visitor } from "ppsr-client";

const [url, key] = process.argv.slice(2);
const errors = [];
const ppsr = new Client({ url, key, onError: (error) => errors.push(error.message) });
const rows = await ppsr.page([{ route: "popular-items", n: 2 }, { route: "newest-items", n: 3 }]);
for (let n = 0; n < 1200; n++) ppsr.track({ user_id: `u${n}`, item_id: "food-1", type: "view" });
ppsr.track({ user_id: "ann", item_id: "no such item", type: "view" });
ppsr.track({ user_id: "ann", item_id: "food-2", type: "purchase", price: 2 });
const isFlushed = [await ppsr.flush()];
ppsr.track({ user_id: "ann", item_id: "food-2", type: "view" });
isFlushed.push(await ppsr.flush());
const refusal = await ppsr.list("similar-items", { item_id: "none" }).catch((error) => error);
const query = { n: 99, exclude: ["food-0", "space-0"], category: undefined };
const away = new Client({ url: `${url}/nowhere`, key, retries: 0 });
console.log(JSON.stringify({
  rows: rows.map((row) => row.items.length),
  isFlushed,
  errors,
  refusal: [refusal instanceof PpsrError, refusal.status, refusal.code],
  elsewhere: await away.token("ann").catch((error) => error.status),
  value: (await ppsr.topValues("categories", { user_id: "ann", n: 2 })).map((each) => each.value),
  token: (await ppsr.token("ann")).user_id,
  audience: await ppsr.audience("food-3"),
  byGet: (await ppsr.call("GET", "newest-items", query)).items.length,
  visitor: visitor ?? null,
}));
"""
TYPED = """
import { type Answer, Client } from "ppsr-client";

const ppsr = new Client({ url: "https://ppsr.example", key: "key" });
const answer: Answer = await ppsr.list("similar-items", { item_id: "a", n: 3 });
export const title: string = answer.items[0].title;
// @ts-expect-error
ppsr.list("similar", {});
// @ts-expect-error
ppsr.track({ type: "view" });
"""


def run(folder, *argv):
    done = subprocess.run(
        argv, cwd=folder, env=os.environ | {"NO_PROXY": "*"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, npm = tmp_path_factory.mktemp("project"), find_program("npm")
    (folder / "package.json").write_text('{"type": "module"}')
    archive = run(folder, npm, "pack", "--silent", JS_CLIENT).strip()
    run(folder, npm, "install", "--offline", "--no-audit", archive)
    return folder


def test_it_is_small_and_brings_nothing_along(project):
    (package,) = (project / "node_modules").glob("[!.]*")
    (script,) = package.rglob("*.js")
    assert len(gzip.compress(script.read_bytes())) < 6000


def test_its_types_take_right_calls_and_refuse_wrong_ones(project):
    (project / "typed.ts").write_text(TYPED)
    options = "--strict --noEmit --module nodenext --target es2022 typed.ts"
    run(project, find_node_file(".bin/tsc"), *options.split())


def test_a_server_gets_lists_and_sends_events(project, api, live_server):
    fill(api)
    (project / "program.js").write_text(PROGRAM)
    found = json.loads(run(project, find_program("node"), "program.js", live_server.url, api.key))
    assert set(found.pop("value")) == {"food", "even"}
    assert found == {
        "rows": [2, 3],
        "isFlushed": [False, True],
        "errors": ["A record's item_id names 'no such item', which is not among the items."],
        "refusal": [True, 404, "unknown_item"],
        "elsewhere": 404,
        "token": "ann",
        "audience": [],
        "byGet": 22,
        "visitor": None,
    }
    assert Feedback.objects.filter(item__external_id="food-1", type="view").count() == 1200
    assert [row["type"] for row in api.records("feedback", user_id="ann")] == ["purchase", "view"]
