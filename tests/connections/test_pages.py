"""The pages that members see, with a real sign-in at the stand-in for Mastodon."""

import json
import re
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import StringIO
from unittest.mock import Mock
from urllib.parse import urlsplit

import httpx
import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.test import Client, override_settings

from osn_provider import consent
from osn_provider.connections import rationing, unfinished, visits
from osn_provider.connections.models import Agreement, ConsentPage, Visit
from osn_provider.models import Account, Link, Partner
from osn_provider.sign_in import setup
from osn_provider.sign_in.identity import CALLBACK_PATH
from ppsr_party.records import queries
from ppsr_tools.stand_in import StandIn
from tests.admin.forms import Form
from tests.backups import run
from tests.clock import let_pass
from tests.connections.conftest import PROVIDER_URL, RETURN_TO, add_consent_page, query_of

MARKUP = "<script>alert(1)</script>"


class Browser:
    """It follows no redirect by itself."""

    def __init__(self, mastodon):
        # Sign-ins are counted by address, in a Redis that outlasts the test.
        address = f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::1"
        self.mastodon, self.client = mastodon, Client(enforce_csrf_checks=True, REMOTE_ADDR=address)

    def get(self, url):
        with override_settings(ROOT_URLCONF="ppsr_site.urls.provider"):
            self.url = url.removeprefix(PROVIDER_URL)
            self.page = self.client.get(self.url)
        for name, cookie in self.page.cookies.items():
            if not cookie.value:
                del self.client.cookies[name]
        return self.page

    def press(self, action="", headers=None, **fields):
        """Sends the hidden fields of the page that was last opened."""
        hidden = dict(re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', self.page.text))
        with override_settings(ROOT_URLCONF="ppsr_site.urls.provider"):
            return self.client.post(action or self.url, hidden | fields, headers=headers)

    def at_mastodon(self, url, username="ada", answer="authorize"):
        """The provider's reply when Mastodon sends the browser back."""
        accounts = {each.username: each.id for each in self.mastodon.world.accounts.values()}
        form = {"account": accounts[username], "answer": answer}
        return self.get(httpx.post(url, data=form, trust_env=False).headers["Location"])

    def reach_consent(self, url, username="ada"):
        return self.get(self.at_mastodon(self.get(url).url, username).url)

    def open_own_page(self, username="ada"):
        self.get("/connections/")
        return self.get(self.at_mastodon(self.press("/connections/sign-in").url, username).url)


@pytest.fixture
def mastodon(paired):
    with StandIn() as server:
        for number, name in enumerate(["ada", "bob"], 1):
            server.world.add_account(name, id=str(number))
        setup.use_mastodon(url=server.url, own_url=PROVIDER_URL, name="Social")
        add_consent_page("shop")
        yield server


@pytest.fixture
def browser(mastodon):
    return Browser(mastodon)


def connect(shop, browser, user_id="ann", username="ada"):
    browser.reach_consent(shop.start(user_id), username)
    assert shop.finish(query_of(browser.press(answer="agree").url), user_id) == "connected"


def test_a_member_reads_who_learns_what_and_the_link_records_those_words(paired, browser):
    page = browser.reach_consent(paired.start()).text
    assert "Connect your Social account to Bookshop?" in page
    assert "@ada" in page
    back = browser.press(answer="agree")
    assert (back.status_code, back.url.partition("?")[0]) == (303, RETURN_TO)
    assert paired.has_no_link()
    paired.finish(query_of(back.url))
    assert paired.links() == {"ann": "1"}
    paragraphs = Agreement.objects.get().wording.text.split("\n\n")
    assert len(paragraphs) > 5
    assert all(paragraph in page for paragraph in paragraphs)


def test_a_double_click_on_agree_connects(paired, browser):
    browser.reach_consent(paired.start())
    browser.press(answer="agree")
    assert paired.finish(query_of(browser.press(answer="agree").url)) == "connected"


def test_a_tap_or_a_step_back_after_connecting_leads_to_the_shop(paired, browser):
    connect(paired, browser)
    for page in (browser.press(answer="agree"), browser.get(browser.url)):
        assert "You have connected already" in page.text
        assert '<a href="https://shop.example/">Back to Bookshop' in page.text
    assert paired.links() == {"ann": "1"}


def test_a_browser_signs_in_from_several_tabs_but_not_from_any_number(paired, browser):
    tabs = [browser.get(paired.start()).url for _ in range(visits.MOST_SIGN_INS + 2)]
    assert "This sign-in is over" in browser.at_mastodon(tabs[0]).text
    for tab in tabs[-2:]:
        browser.get(browser.at_mastodon(tab).url)
        assert paired.finish(query_of(browser.press(answer="agree").url)) == "connected"


def test_declining_returns_to_the_shop_and_keeps_nothing(paired, browser, mastodon):
    browser.reach_consent(paired.start())
    assert paired.finish(query_of(browser.press(answer="decline").url)) == "declined"
    paired.work("exchange")
    assert not Visit.objects.exists()
    assert not Account.objects.exists()
    assert not [each for each in mastodon.world.tokens.values() if each.account]


def test_declining_at_the_network_returns_to_the_shop(paired, browser):
    back = browser.at_mastodon(browser.get(paired.start()).url, answer="deny")
    assert paired.finish(query_of(back.url)) == "declined"


def test_a_network_that_is_down_returns_to_the_shop(paired, browser, mastodon):
    mastodon.is_down = True
    assert paired.finish(query_of(browser.get(paired.start()).url)) == "unavailable"


def test_one_address_cannot_make_the_provider_call_without_end(browser, mastodon, monkeypatch):
    monkeypatch.setattr(rationing, "STEPS_PER_MINUTE", 1)
    browser.get("/connections/")
    url = browser.press("/connections/sign-in").url
    mastodon.requests.clear()
    assert browser.press("/connections/sign-in").status_code == 503
    assert "Too many" in browser.get(f"{CALLBACK_PATH}?code=x&state={query_of(url)['state']}").text
    assert mastodon.requests == []
    other = Browser(mastodon)
    other.get("/connections/")
    assert other.press("/connections/sign-in").status_code == 303


def test_a_sign_in_that_finds_no_thread_free_returns_to_the_shop(paired, browser, monkeypatch):
    monkeypatch.setattr(rationing, "_waiting", waiting := threading.Semaphore(1))
    with waiting:
        assert paired.finish(query_of(browser.get(paired.start()).url)) == "unavailable"
    connect(paired, browser)


def test_a_sign_in_may_take_as_long_as_its_attempt_lasts(paired, browser, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("django.core.signing.time", Mock(time=lambda: time.time() - 29 * 60))
        sent = browser.get(paired.start())
    assert [cookie["max-age"] for cookie in sent.cookies.values()] == [30 * 60]
    assert "@ada" in browser.get(browser.at_mastodon(sent.url).url).text


def test_a_member_connects_behind_a_proxy_that_ends_tls(paired, browser, settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    settings.SESSION_COOKIE_SECURE = settings.CSRF_COOKIE_SECURE = True
    browser.client.defaults["HTTP_X_FORWARDED_PROTO"] = "https"
    browser.client.defaults["HTTP_HOST"] = "testserver"
    sent = browser.get(paired.start())
    browser.get(browser.at_mastodon(sent.url).url)
    cookies = {**sent.cookies, **browser.client.cookies}
    ours = [each for name, each in cookies.items() if name.startswith("__Host-")]
    assert len(ours) == 2
    for cookie in ours:
        assert (cookie["secure"], cookie["path"], cookie["domain"]) == (True, "/", "")
    assert browser.press(answer="agree", headers={"Origin": "http://testserver"}).status_code == 403
    back = browser.press(answer="agree", headers={"Origin": "https://testserver"})
    assert paired.finish(query_of(back.url)) == "connected"


@pytest.mark.slow
def test_a_restore_signs_nobody_in_again(browser, tmp_path):
    browser.open_own_page()
    run("backup", tmp_path / "both")
    browser.press("/connections/sign-out")
    run("restore", tmp_path / "both", "--replace")
    assert "@ada" not in browser.get("/connections/").text


def test_a_framed_consent_is_refused(paired, browser):
    for page in (browser.reach_consent(paired.start()), browser.get("/connections/")):
        assert page["X-Frame-Options"] == "DENY"
        assert "frame-ancestors 'none'" in page["Content-Security-Policy"]
        assert "no-store" in page["Cache-Control"]
    assert paired.has_no_link()


@pytest.mark.parametrize(
    "forgery", [{"headers": {"Origin": "https://other.example"}}, {"csrfmiddlewaretoken": ""}]
)
def test_a_cross_site_consent_is_refused(paired, browser, forgery):
    browser.reach_consent(paired.start())
    refused = browser.press(answer="agree", **forgery)
    assert refused.status_code == 403
    assert "dashboard" not in refused.text
    assert paired.has_no_link()


def test_a_sign_in_that_another_browser_began_is_refused(paired, browser, mastodon):
    assert Browser(mastodon).at_mastodon(browser.get(paired.start()).url).status_code == 400
    assert not Visit.objects.exists()


def test_a_sign_in_for_one_attempt_agrees_to_no_other(paired, browser):
    browser.reach_consent(paired.start())
    other = urlsplit(paired.start("eve"))
    reply = browser.press(f"{other.path}?{other.query}", answer="agree")
    assert reply.url.startswith("/connections/authorize")


def test_an_unknown_or_expired_attempt_sends_the_browser_nowhere(paired, browser):
    url = paired.start()
    assert browser.get(url + "x").status_code == 400
    assert browser.get("/connections/authorize?request_uri=%00&client_id=%00").status_code == 400
    let_pass(hours=1)
    assert "start again" in browser.get(url).text


def test_a_wording_that_changed_while_the_page_was_open_is_shown_again(paired, browser):
    browser.reach_consent(paired.start())
    ConsentPage.objects.update(text=f"{MARKUP}\n\nNow {{shop}} says {MARKUP}", shop_name=MARKUP)
    browser.page = browser.press(answer="agree")
    assert "read it again" in browser.page.text
    assert MARKUP not in browser.page.text
    paired.finish(query_of(browser.press(answer="agree").url))
    ConsentPage.objects.update(text="Later words")
    assert Agreement.objects.get().wording.text.endswith(f"Now {MARKUP} says {MARKUP}")
    own = browser.get("/connections/").text
    assert "says &lt;script" in own
    assert MARKUP not in own


def test_a_member_sees_and_ends_only_their_own_connection(paired, browser, mastodon):
    connect(paired, Browser(mastodon))
    connect(paired, Browser(mastodon), "ben", "bob")
    disconnect = f"/connections/{Partner.objects.get().pk}/disconnect"
    assert "Bookshop" not in browser.get("/connections/").text
    assert browser.press(disconnect).status_code == 403
    assert "Disconnect from Bookshop" in browser.open_own_page().text
    assert "not connected" in browser.get(browser.press(disconnect).url).text
    assert Link.objects.get().account.external_id == "2"


def test_a_members_download_has_neither_the_social_id_nor_the_token(paired, browser, mastodon):
    assert browser.get("/connections/my-data.json").url == "/connections/"
    browser.open_own_page("bob")
    assert browser.get("/connections/my-data.json").json()["links"] == []
    connect(paired, browser)
    text = browser.get("/connections/my-data.json").text
    assert [link["service"] for link in json.loads(text)["links"]] == ["Bookshop"]
    assert not [
        each for each in [Link.objects.get().social_id, *mastodon.world.tokens] if each in text
    ]


@pytest.mark.parametrize("ending", ["signing out", "time", "erasure"])
def test_a_visit_ends_and_its_unused_token_is_revoked(paired, browser, mastodon, ending):
    Account.objects.create(external_id="1")
    browser.open_own_page()
    if ending == "signing out":
        browser.press("/connections/sign-out")
    elif ending == "time":
        let_pass(hours=1)
        assert "@ada" not in browser.get("/connections/").text
        visits.prune()
    else:
        consent.erase(Account.objects.all())
    paired.work("exchange")
    assert not Visit.objects.exists()
    assert not [each for each in mastodon.world.tokens.values() if each.account]


def test_the_end_of_a_visit_leaves_the_token_that_is_in_use(paired, browser, mastodon):
    browser.open_own_page()
    connecting = Browser(mastodon)
    connecting.reach_consent(paired.start())
    browser.press("/connections/sign-out")
    paired.work("exchange")
    paired.finish(query_of(connecting.press(answer="agree").url))
    let_pass(hours=1)
    visits.prune()
    paired.work("exchange")
    assert paired.links() == {"ann": "1"}
    assert [each.account.username for each in mastodon.world.tokens.values() if each.account]


def test_turning_sign_in_off_during_an_erasure_does_not_deadlock(paired, browser):
    browser.reach_consent(paired.start())
    browser.press(answer="agree")

    def turn_off():
        with closing(connection):
            setup.turn(on=False)

    with ThreadPoolExecutor(1) as beside:
        with transaction.atomic():
            # The first step of `consent.sign_out`.
            unfinished.forget(["1"])
            turning = beside.submit(turn_off)
            blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            while not turning.done() and not queries.fetch(blocked):
                time.sleep(0.01)
            consent.sign_out(["1"])
        turning.result()
    assert not Visit.objects.exists()


def set_consent(*arguments):
    return call_command("set_consent", "shop", *arguments, stdout=StringIO())


def test_the_command_changes_only_what_it_is_given(paired, mastodon):
    set_consent("--text", "Ours,\r\n\r\nat {shop}.")
    assert "Ours,\n\nat Books." in set_consent("--shop-name", "Books")
    assert ConsentPage.objects.get().return_addresses == [RETURN_TO]
    addresses = ["https://shop.example/a/", "http://localhost:8000/b?c=1"]
    assert "until you disconnect" in set_consent("--text", "", "--return-to", *addresses)
    assert ConsentPage.objects.get().return_addresses == addresses


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--return-to", "http://shop.example/back", "Use https"),
        ("--return-to", "shop.example/back", "Give an address"),
        ("--return-to", "https://shop.example/#back", "exact address"),
        ("--return-to", "https://shop.example/*", "exact address"),
        ("--return-to", "https://shop.example/zurück", "ASCII"),
        ("--text", "Connect?\n\nAt {store}.", "stands for nothing"),
        ("--text", "Only a paragraph.", "Start with a heading"),
        ("--shop-name", "", "required"),
    ],
)
def test_the_command_names_a_mistake(paired, option, value, message):
    with pytest.raises(CommandError, match=f"{option}: .*{message}"):
        set_consent(option, value)
    assert not ConsentPage.objects.exists()


def test_the_console_offers_the_standard_wording_and_stores_it_only_if_changed(
    mastodon, admin_client
):
    form = Form(admin_client, f"/admin/osn_provider/partner/{Partner.objects.get().pk}/consent/")
    assert "{shop} will suggest" in form.shown["text"][0]
    form.send(shop_name="Books")
    assert ConsentPage.objects.values_list("shop_name", "text").get() == ("Books", "")


def test_two_operators_edits_of_the_page_are_both_kept(paired, admin_client):
    url = f"/admin/osn_provider/partner/{Partner.objects.get().pk}/consent/"
    first, second = Form(admin_client, url), Form(admin_client, url)
    first.send(return_addresses=f"{RETURN_TO}\r\n\r\n{RETURN_TO}/2\r\n")
    second.send(text="Ours\r\n \r\nalone")
    stored = ConsentPage.objects.values_list("shop_name", "return_addresses", "text").get()
    assert stored == ("shop", [RETURN_TO, f"{RETURN_TO}/2"], "Ours\n\nalone")
