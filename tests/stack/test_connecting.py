"""From Connect to a social list and on to Disconnect, in Chromium on the demo."""

import re
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from ppsr_tools.demo.client import call
from ppsr_tools.stack import control
from tests.openid_server import running_openid_server

pytestmark = pytest.mark.slow

SOCIAL_REASON = "your linked social network"
PATIENCE = 90_000


@pytest.fixture
def phone(demo, chromium):
    """Opens the demo's shop, and notes each address and each problem that the browser meets."""

    @contextmanager
    def opened():
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 360, "height": 720})
            page.set_default_timeout(PATIENCE)
            page.addresses = []
            page.on("request", lambda request: page.addresses.append(request.url))
            page.goto(re.search(r"open (http://\S+)", demo.shown)[1])
            yield page

    return opened


def press(page, name, role="button"):
    """By keyboard alone, on a page that needs no scrolling sideways."""
    target = page.get_by_role(role, name=name)
    target.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for _ in range(12):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    raise AssertionError(f"Tab does not reach {name}.")


def authorize_as(page, username):
    page.get_by_label("Sign in as").wait_for()
    page.keyboard.press("Tab")
    page.keyboard.type(f"@{username}")
    press(page, "Authorize")


def agree_and_get_a_social_list(page):
    press(page, "Agree and connect")
    expect(page.get_by_role("listitem").first).to_contain_text(SOCIAL_REASON, timeout=PATIENCE)


def customer_of(page):
    return next(each["value"] for each in page.context.cookies() if each["name"] == "customer")


def tables_with(demo, party, text):
    tables = demo.tables(party).items()
    return {name.rpartition("_")[2] for name, held in tables if text.encode() in held}


def is_linked_at_provider(demo, social_id):
    return "link" in tables_with(demo, "provider", social_id)


def test_with_mastodon_and_disconnecting_at_the_shop(demo, phone):
    with phone() as page:
        expect(page.get_by_text(SOCIAL_REASON)).to_have_count(0)
        press(page, "Connect your social account")
        authorize_as(page, "poet")
        press(page, "No, thanks")
        expect(page.get_by_role("status")).to_contain_text("You chose not to connect")

        press(page, "Connect your social account")
        authorize_as(page, "poet")
        agree_and_get_a_social_list(page)
        user_id = customer_of(page)
        social_id = demo.social_id_of(user_id)
        listed = call(demo.status()["recommender"], "GET", "recommendations", user_id=user_id, n=1)
        query = "SELECT categories FROM recommender_item WHERE external_id = %s"
        assert "Poetry" in demo.query(query, listed["items"][0]["item_id"])[0][0]
        assert not [address for address in page.addresses if social_id in address]
        assert len({httpx.URL(address).port for address in page.addresses}) == 3
        assert tables_with(demo, "provider", user_id) == set()
        [(account_id,)] = demo.query("SELECT account_id FROM osn_provider_visit", party="provider")

        press(page, "Disconnect your social account")
        expect(page.get_by_text(SOCIAL_REASON)).to_have_count(0)
    demo.eventually(lambda: not is_linked_at_provider(demo, social_id))
    assert tables_with(demo, "recommender", social_id) == set()
    assert tables_with(demo, "provider", social_id) == set()
    assert tables_with(demo, "provider", account_id) == {"account", "charge", "visit"}


def test_a_browser_shows_the_consent_page_in_no_frame(demo, phone):
    with phone() as page:
        shop_url = page.url
        press(page, "Connect your social account")
        authorize_as(page, "cook")
        consent_url = page.url
        # The provider's own site, from which the browser would send the member's cookie.
        page.goto(shop_url.replace("localhost", "127.0.0.1"))
        page.set_content(f'<iframe src="{consent_url}"></iframe>')
        assert page.addresses[-1] == consent_url
        expect(page.frame_locator("iframe").get_by_role("button")).to_have_count(0)
        page.goto(consent_url)
        expect(page.get_by_role("button")).to_have_count(2)


def test_with_openid_connect_and_disconnecting_at_the_provider(demo, phone):
    provider = demo.status()["provider"]
    with running_openid_server("localhost") as openid, phone() as page:
        openid.add_user("fern")
        call(provider, "POST", "follows", [{"follower_id": "fern", "followee_id": "acct-002"}])
        client_id, secret = openid.register(f"{provider['url']}/connections/signed-in")
        options = "--own-url", provider["url"], "--claim", "preferred_username", "--end-connections"
        argv, env = control.ppsr_command(
            demo.path, "provider", "set-sign-in", "openid", openid.issuer, "--client-id", client_id
        )
        subprocess.run([*argv, *options], env=env, input=secret, text=True, check=True)

        shop_url = page.url
        press(page, "Connect your social account")
        openid.sign_in(page, "fern")
        agree_and_get_a_social_list(page)
        social_id = demo.social_id_of(customer_of(page))

        press(page, "Your connections", "link")
        press(page, "Disconnect from Demo Books")
        expect(page.get_by_role("status")).to_contain_text("You have disconnected")
        assert not is_linked_at_provider(demo, social_id)
        # The poll of every minute would bring the news.
        demo.run("shell", "-c", "from recommender.exchange import client; client.poll_notices()")
        page.goto(shop_url)
        expect(page.get_by_text(SOCIAL_REASON)).to_have_count(0)
        expect(page.get_by_role("button")).to_have_text("Connect your social account")
