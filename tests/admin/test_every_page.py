"""What holds for every page of the console, including those that further apps add."""

import re
from itertools import chain
from uuid import uuid4

import pytest
from django.contrib import admin
from django.core.files.base import ContentFile
from django.db import connection
from django.db.models import BinaryField
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from osn_provider import tables as social
from ppsr_party.console import lists, pages
from ppsr_party.console.display import url_of
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.records import store, transfers
from recommender import tables
from recommender.models import Feedback, Item, User
from recommender.training import schedule
from workers.models import Job

pytestmark = pytest.mark.slow

ADMINS = [each for each in admin.site._registry.values() if isinstance(each, ConsoleAdmin)]
MARKUP = "<script>alert(1)</script>"


def addresses():
    """Those that show something, and those that do something."""
    showing = [f"/admin/{page.slug}/?reference={uuid4()}" for page in pages.registered]
    doing = [f"/admin/{p.slug}/{each.slug}/" for p in pages.registered for each in p.operations]
    for each in ADMINS:
        showing.append(url_of(each.model, "changelist"))
        doing += [url_of(each.model, operation.slug) for operation in each.operations]
        if row := each.model.objects.order_by("pk").first():
            showing.append(url_of(row, "change", row.pk))
            doing += [url_of(row, operation.slug, row.pk) for operation in each.row_operations]
    return showing, doing


def visit(client, url):
    with CaptureQueriesContext(connection) as captured:
        page = client.get(url, follow=True)
    assert page.status_code == 200, url
    return page.text, [query["sql"] for query in captured]


@pytest.fixture
def busy(world, api, train):
    """Both parties with some of everything, and markup wherever someone else chooses the text."""
    item = {"item_id": "jazz-album-0", "title": MARKUP, "tags": [MARKUP], MARKUP: [MARKUP]}
    api.post("items", [item])
    api.post("users", [{"user_id": MARKUP, MARKUP: MARKUP}])
    api.post("feedback", [{"user_id": MARKUP, "item_id": "jazz-album-0", "comment": MARKUP}])
    api.post("facts", [{"head": MARKUP, "relation": MARKUP, "tail": MARKUP}])
    post = {"post_id": MARKUP, "account_id": MARKUP, "text": MARKUP}
    store.write_records(social.POSTS, [post])
    store.write_records(social.REACTIONS, [post | {"type": kind} for kind in ("like", "repost")])
    train()
    for user in ("new-jazz", "new-folk"):
        world.exchange(user)
    Job.objects.update(state="failed", error=MARKUP, finished_at=timezone.now())
    transfers.upload(ContentFile(f"item_id,{MARKUP}\na,{MARKUP}".encode(), "items.csv"), "items")
    schedule.current()
    api.post("scenarios", {"name": "home", "rules": {"exclude": [MARKUP]}})
    variants = [{"name": "a"}, {"name": "b", "rules": {"category": [MARKUP]}}]
    api.post("experiments", {"name": "trial", "scenario": "home", "variants": variants})
    api.get("recommendations", scenario="home", user_id=MARKUP)


def test_every_page_renders_when_there_is_nothing(console):
    for url in ["/admin/", *chain(*addresses())]:
        visit(console, url)


def test_looking_changes_nothing_and_shows_text_as_text(console, busy, monkeypatch):
    binary = [
        rf'"{each.opts.db_table}"."{field.column}"(?! IS|\))'
        for each in ADMINS
        for field in each.opts.fields
        if isinstance(field, BinaryField)
    ]
    for url in ["/admin/", f"/admin/lists/?user_id={MARKUP}", *chain(*addresses())]:
        text, queries = visit(console, url)
        assert MARKUP not in text, url
        assert not [sql for sql in queries if re.match(r"\s*(INSERT|UPDATE|DELETE)", sql)], url
        if url.count("/") > 3:
            assert not re.search("|".join(binary), " ".join(queries)), url

    for each in ADMINS:
        url = url_of(each.model, "changelist")
        _, for_all = visit(console, url)
        monkeypatch.setattr(each, "list_per_page", 1)
        assert len(visit(console, url)[1]) == len(for_all), url


def test_every_page_needs_its_permission_and_every_change_a_token(console, operator, busy):
    showing, doing = addresses()
    stranger, newcomer = Client(), operator()
    for url in showing + doing:
        assert stranger.get(url).url.startswith("/admin/login/"), url
        assert newcomer.get(url).status_code == 403, url
    assert newcomer.get("/admin/").context["cards"] == []

    reader = operator(*(f"{each.opts.app_label}.view_{each.opts.model_name}" for each in ADMINS))
    forger = Client(enforce_csrf_checks=True)
    forger.cookies = console.cookies
    for url in doing:
        assert forger.post(url).status_code == 403, url
        assert (reader.post(url).status_code == 403) != url.endswith("/export/"), url


def test_pages_cost_the_same_past_the_rows_that_are_counted(console, api):
    def add_feedback(users):
        records = [{"user_id": f"u{n}", "item_id": f"i{k}"} for n in users for k in range(10)]
        store.write_records(tables.FEEDBACK, records)

    api.post("items", [{"item_id": f"i{k}"} for k in range(10)])
    add_feedback(range(1))
    item, user = Item.objects.first(), User.objects.get()
    listing = url_of(Feedback, "changelist")
    urls = ["/admin/", listing, f"{listing}?q=i1", f"{listing}?type__exact=like"]
    urls += [url_of(row, view, row.pk) for row in (item, user) for view in ("change", "delete")]
    # Django and the schedule each make something on first use.
    for url in urls:
        visit(console, url)
    few = [len(visit(console, url)[1]) for url in urls]

    add_feedback(range(1, 1200))
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {Feedback._meta.db_table}")
    texts, queries = zip(*(visit(console, url) for url in urls), strict=True)
    assert list(map(len, queries)) == few
    assert "About 12,000 rows" in texts[1]
    assert "Over 10,000 rows" in texts[3]
    counts = [sql for sql in chain(*queries) if re.search("COUNT.*recommender_feedback", sql)]
    assert counts
    assert all(f"LIMIT {lists.EXACT_ROWS + 1}" in sql for sql in counts)
