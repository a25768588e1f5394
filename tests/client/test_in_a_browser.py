"""The JavaScript client in Chromium, on a page of another origin than the API's."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error, expect
from ppsr_client import Client

from ppsr_party.api import keys
from ppsr_tools.stack.program import comes_true
from tests.programs import JS_CLIENT
from tests.shop import fill

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="window.hacked = true"> {reason} & "quoted"'
LIST = '<ppsr-list n="2" href="/items/{item_id}" recent="food-1"></ppsr-list>'
HAS_EVENTS = "Object.keys(localStorage).some(name => name.includes('event'))"


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        is_token = self.path == "/token"
        self.send_response_only(204 if is_token and not site.tokens else 200)
        kind = "javascript" if self.path == "/ppsr.js" else "html"
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.end_headers()
        if is_token and site.tokens:
            self.wfile.write(json.dumps(site.tokens.pop(0)).encode())
        elif self.path == "/ppsr.js":
            self.wfile.write((JS_CLIENT / "lib/ppsr.js").read_bytes())
        elif self.path == "/":
            self.wfile.write(site.html.encode())


@pytest.fixture
def site(api, live_server, chromium, settings):
    """`tokens` are what its token route will answer, one after another."""
    fill(api)
    settings.PPSR_PUBLIC_ATTRIBUTES = ["link"]
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Site) as site,
        Client(live_server.url, api.key) as site.ppsr,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        site.url, site.tokens = f"http://127.0.0.1:{site.server_port}", []
        site.key = keys.issue(name="pages", scopes=["browser"], origins=[site.url])

        @contextmanager
        def showing(body, consent=""):
            site.html = f"""<!doctype html><body>{body}
                <script type="module" src="/ppsr.js" data-ppsr-key="{site.key}"
                    data-url="{live_server.url}"
                    data-token-url="/token" data-consent="{consent}"></script>
                <script type="module">window.ppsr = await import("/ppsr.js")</script>"""
            with chromium() as browser:
                page = browser.new_context().new_page()
                page.sent = []
                page.on("request", lambda each: "/api/" in each.url and page.sent.append(each))
                page.goto(site.url)
                settled(page)
                yield page

        site.showing, site.api_url = showing, live_server.url
        yield site
        site.shutdown()


def settled(page):
    page.wait_for_function("window.ppsr && !document.querySelector('ppsr-list:not([state])')")


def stored(site, user_id, kind):
    """The items, each with the number of its events."""
    rows = site.ppsr.read("feedback", user_id=user_id, type=kind)
    return {row["item_id"]: row["count"] for row in rows}


def user_of(page):
    return page.evaluate("ppsr.visitor.identify()")["user_id"]


def track(page, *item_ids):
    script = "ids => ids.forEach(item_id => ppsr.visitor.track({type: 'view', item_id}))"
    page.evaluate(script, item_ids)


def test_nothing_about_a_person_is_stored_or_sent_without_their_consent(site):
    site.tokens = [site.ppsr.token("ann")]
    with site.showing(LIST + "<ppsr-connect></ppsr-connect>") as page:

        def check_silence():
            page.sent.clear()
            track(page, "food-2")
            page.evaluate(
                "ppsr.visitor.list('popular-items', {recent: ['food-1'], user_id: 'ann'})"
            )
            page.evaluate("ppsr.visitor.flush()")
            assert page.evaluate("localStorage.length + sessionStorage.length") == 0
            assert page.context.cookies() == []
            for request in page.sent:
                assert request.headers["authorization"] == f"Bearer {site.key}"
                assert "food" not in request.post_data
                assert "ann" not in request.post_data

        expect(page.get_by_role("listitem")).to_have_count(2)
        assert "recent" not in page.sent[0].post_data
        check_silence()
        assert site.tokens, "the shop was asked who it is"
        site.tokens = []

        page.evaluate("ppsr.visitor.consent('false')")
        check_silence()

        page.evaluate("ppsr.visitor.consent(true)")
        guest = user_of(page)
        expect(page.get_by_role("button")).to_be_visible()
        page.wait_for_function(HAS_EVENTS)
        page.wait_for_function(f"!{HAS_EVENTS}")
        assert len(stored(site, guest, "impression")) == 2

        track(page, "food-3")
        page.evaluate("ppsr.visitor.consent(false)")
        expect(page.get_by_role("button")).to_be_hidden()
        check_silence()
    assert stored(site, guest, "view") == {}


def test_a_title_or_an_attribute_stays_text(site):
    item = {"item_id": "a/../b?c", "title": HOSTILE, "link": " JavaScript:window.hacked=true"}
    site.ppsr.write("items", [item | {"categories": ["odd one"]}])
    template = """<template>
        <a id="own" href="{link}" title="{title}" onclick="{link}" style="{title}">{title}</a>
        <a id="built" href="/items/{item_id}?in={categories}">Open</a>
        <iframe srcdoc="{title}"></iframe><script>hacked = "{title}".length > 7</script>
    </template>"""
    with site.showing(f'<ppsr-list category="odd one">{template}</ppsr-list>') as page:
        page.locator("#own").click()
        attributes = "link => Object.fromEntries([...link.attributes].map(a => [a.name, a.value]))"
        assert page.locator("#own").evaluate(attributes) == {"id": "own", "title": HOSTILE}
        expect(page.locator("#own")).to_have_text(HOSTILE)
        expect(page.locator("#built")).to_have_attribute(
            "href", "/items/a%2F..%2Fb%3Fc?in=odd%20one"
        )
        assert page.locator("iframe").evaluate(attributes) == {}
        assert not page.evaluate("window.hacked")

        page.evaluate("document.querySelector('template').remove(); ppsr.visitor.reset()")
        expect(page.locator("li span")).to_have_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)


def test_a_mistaken_row_keeps_the_shops_own_list_and_spares_the_others(site):
    mistaken = '<ppsr-list attribute="cost<5"><ul><li>Our own pick</li></ul></ppsr-list>'
    with site.showing(mistaken + LIST) as page:
        expect(page.locator("[state=failed] li")).to_have_text(["Our own pick"])
        expect(page.locator("[state=ready] li")).to_have_count(2)

        ready = page.locator("ppsr-list").last
        ready.evaluate("list => list.setAttribute('scenario', 'nothing')")
        expect(ready).to_have_attribute("state", "failed")
        expect(ready.locator("li")).to_have_count(0)


def test_events_go_together_and_none_is_lost_or_counted_twice(site):
    with site.showing("", consent="true") as page:
        guest = user_of(page)
        page.sent.clear()
        track(page, "food-1", "no such item", "food-2")
        page.wait_for_function(f"!{HAS_EVENTS}")
        assert [len(each.post_data_json) for each in page.sent] == [3, 2]

        def lose_the_reply(route):
            route.fetch()
            route.abort()

        page.route("**/feedback", lose_the_reply, times=1)
        track(page, "food-3")
        assert page.evaluate("ppsr.visitor.flush()")

        page.route("**/feedback", lambda route: route.abort())
        track(page, "food-4")
        assert not page.evaluate("ppsr.visitor.flush()")
        page.goto("about:blank")
        page.unroute("**/feedback")
        page.goto(site.url)
        settled(page)
        page.wait_for_function(f"!{HAS_EVENTS}")

        # No later page of the shop sends this one.
        track(page, "food-5")
        page.goto("about:blank")
        assert comes_true(lambda: "food-5" in stored(site, guest, "view"), timeout=30)
    assert stored(site, guest, "view") == {f"food-{n}": 1 for n in range(1, 6)}


def test_an_expired_token_is_renewed_and_an_event_goes_to_nobody_else(site):
    expired = {"token": "ppsrt_1.expired", "user_id": "ann"}
    site.tokens = [expired, site.ppsr.token("ann")]
    with site.showing(LIST, consent="true") as page:
        expect(page.locator("[state=ready] li")).to_have_count(2)
        page.route("**/feedback", lambda route: route.abort())
        track(page, "food-7")
        page.evaluate("ppsr.visitor.flush()")
        page.unroute("**/feedback")
        site.tokens = [site.ppsr.token("bob")]
        page.evaluate("ppsr.visitor.reset()")
        assert user_of(page) == "bob"
        track(page, "food-8")
        page.wait_for_function(f"ppsr.visitor.flush() && !{HAS_EVENTS}")
    assert stored(site, "bob", "view") == {"food-8": 1}


def test_an_event_from_before_the_shop_has_answered_goes_to_its_own_user(site):
    site.tokens = [site.ppsr.token("ann")]
    with site.showing("", consent="true") as page:
        assert user_of(page) == "ann"
        page.route("**/token", lambda route: route.fulfill(status=503))
        page.reload()
        settled(page)
        track(page, "food-1")
        page.goto("about:blank")
        page.unroute("**/token")
        site.tokens = [site.ppsr.token("bob")]
        page.goto(site.url)
        settled(page)
        track(page, "food-2")
        page.wait_for_function(f"!{HAS_EVENTS}")

        # Bob signs out before his last event has gone.
        page.evaluate("ppsr.visitor.track({type: 'view', item_id: 'food-3'}); ppsr.visitor.reset()")
        page.wait_for_function(f"!{HAS_EVENTS}")
    assert stored(site, "bob", "view") == {"food-2": 1, "food-3": 1}


def test_signing_out_and_withdrawing_reach_another_tab(site):
    site.tokens = [site.ppsr.token("ann")] * 2
    with site.showing(LIST, consent="true") as page:
        other = page.context.new_page()
        other.goto(site.url)
        settled(other)
        assert user_of(other) == "ann"
        page.evaluate("ppsr.visitor.reset()")
        assert comes_true(lambda: user_of(other) != "ann", timeout=30)
        page.evaluate("ppsr.visitor.consent(false)")
        other.wait_for_function("!ppsr.visitor.hasAgreed && !localStorage.length")


def test_tabs_that_disagree_about_the_user_come_to_rest(site):
    token = site.ppsr.token("ann")
    with site.showing(LIST, consent="true") as page:
        other = page.context.new_page()
        other.route("**/token", lambda route: route.fulfill(json=token))
        other.goto(site.url)
        settled(other)
        other.wait_for_timeout(1500)
        assert sum(each.url.endswith("/tokens") for each in page.sent) <= 2


def test_a_slow_answer_about_the_last_user_does_not_pass_for_the_next(site):
    script = """async ([url, key, ann, bob]) => {
        let answerForAnn;
        const answers = [new Promise((resolve) => (answerForAnn = resolve)), bob];
        const visitor = new ppsr.Visitor({url, key, getToken: async () => answers.shift()});
        visitor.consent(true);
        const stale = visitor.identify();
        visitor.reset();
        await visitor.identify();
        answerForAnn(ann);
        await stale;
        visitor.track({type: "view", item_id: "food-1"});
        return visitor.flush();
    }"""
    with site.showing("") as page:
        assert page.evaluate(
            script, [site.api_url, site.key, *map(site.ppsr.token, ["ann", "bob"])]
        )
    assert stored(site, "bob", "view") == {"food-1": 1}


def test_connect_leaves_the_shops_own_query_alone_and_a_servers_key_is_not_used(site, api):
    with site.showing("<ppsr-connect></ppsr-connect>", consent="true") as page:
        page.evaluate("history.replaceState(null, '', '?state=CA&code=SALE'); ppsr.visitor.reset()")
        expect(page.get_by_role("button")).to_be_visible()
        assert page.url.endswith("?state=CA&code=SALE")
        with pytest.raises(Error, match="Revoke it"):
            page.evaluate("key => new ppsr.Visitor({url: '/', key})", api.key)
