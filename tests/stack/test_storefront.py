"""The demo's shop in Chromium: browsing, signing in, connecting and buying."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from ppsr_tools.demo.client import call
from ppsr_tools.stack import control
from tests.openid_server import running_openid_server
from tests.programs import find_node_file

pytestmark = pytest.mark.slow

SOCIAL_REASON = "your linked social network"
PATIENCE = 90_000


@pytest.fixture
def phone(demo, chromium):
    """Opens the demo's shop, and notes each address and each problem that the browser meets."""

    @contextmanager
    def opened(*, agreeing=True):
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 360, "height": 720})
            page.set_default_timeout(PATIENCE)
            page.addresses = []
            page.on("request", lambda request: page.addresses.append(request.url))
            page.goto(re.search(r"open (http://\S+)", demo.shown)[1])
            if agreeing:
                press(page, "Yes, remember")
            yield page

    return opened


def press(page, name, role="button"):
    """By keyboard alone, on a page that needs no scrolling sideways."""
    target = page.get_by_role(role, name=name)
    target.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for _ in range(60):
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
    """The guest's id."""
    return json.loads(page.evaluate("localStorage['ppsr:guest']"))["user_id"]


def rows_of(page):
    """The ids in each row, once PPSR has filled them all."""
    expect(page.locator("ppsr-list:not([state=ready], [state=empty])")).to_have_count(
        0, timeout=PATIENCE
    )
    links = "list => [...list.querySelectorAll('li a')].map(link => link.href.split('/').pop())"
    return [row.evaluate(links) for row in page.locator("ppsr-list").all()]


def check_looks(page):
    """It fits, and passes axe's checks, on a phone and a desktop, light and dark."""
    page.evaluate(find_node_file("axe-core/axe.min.js").read_text())
    for width, scheme in ((1200, "light"), (360, "dark")):
        page.set_viewport_size({"width": width, "height": 720})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate("axe.run().then(found => found.violations)") == []


def feedback_of(demo, user_id, kind):
    """The items, each with the id of the answer that the row cites."""
    query = """
        SELECT item.external_id, answer_id FROM recommender_feedback
        JOIN recommender_item AS item ON item.id = item_id
        JOIN recommender_user AS person ON person.id = user_id
        WHERE person.external_id = %s AND type = %s ORDER BY 1
    """
    return demo.query(query, user_id, kind)


def books(demo, item_ids):
    """The genre and the price of each."""
    query = """
        SELECT categories[1], (attributes ->> 'price')::float FROM recommender_item
        WHERE external_id = ANY(%s)
    """
    return demo.query(query, item_ids)


def tables_with(demo, party, text):
    tables = demo.tables(party).items()
    return {name.rpartition("_")[2] for name, held in tables if text.encode() in held}


def is_linked_at_provider(demo, social_id):
    return "link" in tables_with(demo, "provider", social_id)


def test_a_guest_browses_signs_in_connects_and_buys(demo, phone):
    count_users = "SELECT count(*) FROM recommender_user"
    users_before = demo.query(count_users)
    with phone(agreeing=False) as page:
        for_you, *others = rows = rows_of(page)
        assert [len(row) for row in rows] == [6, 6, 6]
        assert len({item for row in rows for item in row}) == 18
        published = "SELECT max(attributes ->> 'published') FROM recommender_item"
        expect(page.locator("[route=newest-items]")).to_contain_text(demo.query(published)[0][0])
        check_looks(page)
        assert page.evaluate("localStorage.length") == 0
        assert demo.query(count_users) == users_before

        # On a phone, only the first two books come into view.
        press(page, "Yes, remember")
        assert rows_of(page) == [for_you, *others]
        guest = customer_of(page)
        page.locator("ppsr-list li").first.evaluate("entry => entry.scrollIntoView({block: 'end'})")
        demo.eventually(lambda: feedback_of(demo, guest, "impression"))
        assert [item for item, _ in feedback_of(demo, guest, "impression")] == sorted(for_you[:2])

        press(page, "Gardening", "link")
        (shelf,) = rows_of(page)
        check_looks(page)
        chosen, title = shelf[0], page.locator("ppsr-list a").first.inner_text()
        press(page, title, "link")
        together, similar = rows_of(page)
        ((clicked, answer_id),) = feedback_of(demo, guest, "click")
        assert (clicked, feedback_of(demo, guest, "view")) == (chosen, [(chosen, None)])
        assert (chosen, answer_id) in feedback_of(demo, guest, "impression")
        ((_, price),) = books(demo, [chosen])
        assert len({chosen, *together, *similar}) == 1 + len(together) + 6
        assert all(
            genre == "Gardening" and cost <= 1.3 * price for genre, cost in books(demo, similar)
        )
        check_looks(page)

        press(page, "Add to cart")
        (for_cart,) = rows_of(page)
        assert feedback_of(demo, guest, "cart") == [(chosen, None)]
        assert chosen not in for_cart
        assert [genre for genre, _ in books(demo, for_cart)].count("Gardening") >= 4
        check_looks(page)

        press(page, "Sign in to buy", "link")
        check_looks(page)
        page.get_by_label("Name").fill("Robin")
        press(page, "Sign in")
        rows_of(page)
        assert feedback_of(demo, "robin", "click") == [(chosen, answer_id)]
        assert tables_with(demo, "recommender", guest) == set()

        press(page, "Demo Books", "link")
        assert books(demo, rows_of(page)[0][:1])[0][0] == "Gardening"
        press(page, "Connect your social account")
        authorize_as(page, "gardener")
        press(page, "Agree and connect")
        expect(page.get_by_role("status")).to_have_text("Your social account is connected.")
        expect(page.get_by_role("button")).to_have_text("Disconnect your social account")
        assert "code=" not in page.url
        shop = demo.status()["recommender"]
        demo.eventually(
            lambda: call(shop, "GET", "recommendations", user_id="robin")["social"] == "ready"
        )

        press(page, "Cart (1)", "link")
        press(page, "Buy")
        expect(page.get_by_text("Thank you for order")).to_be_visible()
        press(page, "robin", "link")
        assert rows_of(page) == [[chosen]]

    # The console's figures: the click and the sale go to the list that showed the book.
    credited = """
        SELECT route, sum(clicks), sum(purchases), sum(revenue) FROM recommender_dailyfigure
        WHERE clicks + purchases > 0 GROUP BY route
    """
    demo.eventually(lambda: demo.query(credited) == [("recommendations", 1, 1, price)])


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
        assert len({httpx.URL(address).port for address in page.addresses}) == 4
        assert tables_with(demo, "provider", user_id) == set()
        query = """
            SELECT external_id FROM osn_provider_account
            WHERE id = (SELECT account_id FROM osn_provider_link WHERE social_id = %s)
        """
        [(account_id,)] = demo.query(query, social_id, party="provider")

        page.get_by_role("button", name="Disconnect your social account").press("Enter")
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
        page.goto(shop_url.replace("localhost", "127.0.0.1") + "account")
        page.addresses.clear()
        page.set_content(f'<iframe src="{consent_url}"></iframe>')
        assert consent_url in page.addresses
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

        press(page, "Sign in", "link")
        press(page, "Your connections", "link")
        press(page, "Disconnect from Demo Books")
        expect(page.get_by_role("status")).to_contain_text("You have disconnected")
        assert not is_linked_at_provider(demo, social_id)
        # The poll of every minute would bring the news.
        demo.run("shell", "-c", "from recommender.exchange import client; client.poll_notices()")
        page.goto(shop_url)
        expect(page.get_by_text(SOCIAL_REASON)).to_have_count(0)
        expect(page.get_by_role("button")).to_have_text("Connect your social account")


def test_with_ppsr_down_the_shop_still_sells_and_reports_it_later(demo, phone):
    with phone() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        rows_of(page)
        demo.run("stop", "recommender")
        try:
            page.reload()
            expect(page.get_by_role("heading", name="Bestsellers")).to_be_hidden()
            press(page, page.locator("ppsr-list a").first.inner_text(), "link")
            press(page, "Add to cart")
            press(page, "Sign in to buy", "link")
            page.get_by_label("Name").fill("Sam")
            press(page, "Sign in")
            press(page, "Buy")
            expect(page.get_by_text("Thank you for order")).to_be_visible()
            check_looks(page)
        finally:
            demo.run("start", "recommender")
        page.reload()
        assert len(rows_of(page)[1]) == 6
        assert errors == []
    assert feedback_of(demo, "sam", "purchase") == [("book-001", None)]
