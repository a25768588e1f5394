"""The guide to connecting as its two operators would follow it, and what a member leaves behind."""

import os
import re
import textwrap
from types import SimpleNamespace

import flask
import httpx
import pytest

from ppsr_tools.demo.client import call
from ppsr_tools.stand_in import StandIn
from tests.stack.conftest import CHECKOUT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def guided(stack):
    """An empty stack after the guide's commands, and a Flask app with the guide's route."""
    status = stack.status()
    with StandIn() as mastodon, pytest.MonkeyPatch.context() as monkeypatch:
        addresses = {name.upper(): status[name]["url"] for name in ("provider", "recommender")}
        addresses |= {"MASTODON": mastodon.url, "SHOP": "https://shop.example"}
        _, printed = stack.run_page("connecting.md", 'echo "$PPSR_API_KEY"', **addresses)
        for name, value in (addresses | {"PPSR_API_KEY": printed.split()[-1]}).items():
            monkeypatch.setenv(name, value)
        guide = (CHECKOUT / "docs/connecting.md").read_text()
        code = textwrap.dedent(re.search(r"```python\n(.*?) *```", guide, re.DOTALL)[1])
        assert len(code.splitlines()) <= 20
        app = flask.Flask("shop")
        app.secret_key, app.testing = "for this test", True
        exec(code, {**vars(flask), "app": app, "os": os})
        yield SimpleNamespace(app=app, mastodon=mastodon, status=status)


def connect_without_a_browser(guided, user_id, account):
    """Returns the shop's client for that user, and all that the provider has sent their browser."""
    shop, replies = guided.app.test_client(), []
    with shop.session_transaction() as session:
        session["user_id"] = user_id
    hooks = {"response": [replies.append]}
    with httpx.Client(trust_env=False, timeout=60, event_hooks=hooks) as browser:
        sign_in = browser.get(shop.post("/social").location).next_request.url
        page = browser.post(sign_in, data={"account": account.id}, follow_redirects=True)
        hidden = dict(re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', page.text))
        back = browser.post(page.url, data=hidden | {"answer": "agree"}).next_request.url
        shop.get(back.raw_path.decode())
        for path in ("", "my-data.json"):
            browser.get(f"{guided.status['provider']['url']}/connections/{path}").raise_for_status()
    with shop.session_transaction() as session:
        assert session["_flashes"] == [("message", "connected")]
    return shop, "".join(f"{each.headers.multi_items()}{each.text}" for each in replies)


@pytest.mark.parametrize("ending", ["disconnection", "erasure"])
def test_the_guide_connects_a_member_of_whom_only_the_listed_traces_stay(
    stack, guided, ending, tmp_path
):
    world, provider = guided.mastodon.world, guided.status["provider"]
    member, followed = world.add_account("canaryname"), world.add_account("canaryfriend")
    liked = world.post(followed, "<p>canarytheirs</p>")
    world.follow(member, followed)
    world.favourite(member, liked)
    world.post(member, "<p>canarywords</p>")
    world.post(member, "<p>canarysecret</p>", "direct")
    shop, shown = connect_without_a_browser(guided, "canaryuser", member)
    stack.eventually(lambda: call(provider, "GET", "posts")["results"])
    (token,) = (text for text, each in world.tokens.items() if each.account)
    marks = {"token": token, "social id": stack.social_id_of("canaryuser"), "user": "canaryuser"}
    marks |= {"account": member.id, "followed": followed.id, "liked": liked.id}
    marks |= {name: f"canary{name}" for name in ("name", "friend", "theirs", "words", "secret")}

    def traces(party):
        places = stack.tables(party) | {"elsewhere": stack.outside_tables(party)}
        return {
            (name, place.rpartition("_")[2])
            for place, held in places.items()
            for name, mark in marks.items()
            if mark.encode() in held
        }

    stack.run("provider", "export", tmp_path, "--partner", "bookshop")
    exported = "".join(path.read_text() for path in tmp_path.iterdir())
    exported += str(call(provider, "GET", "accounts/export", account_id=member.id))
    assert "canarywords" in exported
    assert token not in shown + exported
    assert marks["social id"] not in shown
    held = {name for name, _ in traces("provider")}
    assert held == {"social id", "account", "followed", "liked", "name", "words"}
    assert {name for name, _ in traces("recommender")} == {"social id", "user"}

    if ending == "disconnection":
        shop.post("/social", data={"disconnect": ""})
        left = {("account", "visit"), ("name", "visit")}, {("user", "user")}
    else:
        call(provider, "DELETE", "accounts", account_id=member.id)
        call(guided.status["recommender"], "DELETE", "users", user_id="canaryuser")
        left = set(), set()
    stack.eventually(lambda: token not in world.tokens)
    assert (traces("provider"), traces("recommender")) == left
    call(provider, "DELETE", "accounts", account_id=member.id)
    call(guided.status["recommender"], "DELETE", "users", user_id="canaryuser")
