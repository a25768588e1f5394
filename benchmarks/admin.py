"""Time the admin's pages, and count their queries, over a large table of feedback.

    python -m benchmarks.admin [--rows 1000000]

It starts a throwaway PostgreSQL and fills it with SQL. There is a user for every 10 rows, an item
for every 50 and an answer for every 10, and one item holds a tenth of all the feedback. No model
is trained. Times are through Django's test client: the first request, then the median of five.
"""

import argparse
import os
from statistics import median
from time import perf_counter

import django
import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.services import running_services

REPEATS = 5

FILL = """
    INSERT INTO recommender_user (external_id, social_id, features)
    SELECT 'user-' || n, '', '{{}}' FROM generate_series(1, {users}) AS n;

    INSERT INTO recommender_item (
        external_id, title, description, categories, tags, hidden, shared_id, texts, attributes,
        revision
    )
    SELECT 'item-' || n, 'Title ' || n, repeat('word ', 50), '{{a}}', '{{b,c}}', false, '', '{{}}',
        '{{}}', 0
    FROM generate_series(1, {items}) AS n;

    INSERT INTO recommender_answer (id, route, user_id, items, sources, earlier_items)
    SELECT md5(n::text)::uuid, 'recommendations', n, '{{1,2,3,4,5,6,7,8,9,10}}',
        array_fill('popular'::text, ARRAY[10]), '{{}}'
    FROM generate_series(1, {users}) AS n;

    INSERT INTO recommender_feedback (
        user_id, item_id, type, value, timestamp, comment, answer_id,
        order_id, quantity, untimed, occurrence
    )
    SELECT n, CASE k WHEN 0 THEN 1 ELSE 2 + (n * 9 + k) % ({items} - 1) END, 'like', 1,
        now() - n * interval '1 minute', '', CASE k WHEN 0 THEN md5(n::text)::uuid END,
        '', 1, true, ''
    FROM generate_series(1, {users}) AS n, generate_series(0, 9) AS k;

    ANALYZE;
"""

PAGES = [
    "",
    "recommender/feedback/",
    "recommender/feedback/?p={last_page}",
    "recommender/feedback/?q=user-7",
    "recommender/feedback/?q=item-1",
    "recommender/feedback/?type__exact=dislike",
    "recommender/feedback/1/change/",
    "recommender/feedback/1/edit/",
    "recommender/user/",
    "recommender/user/?q=user-7",
    "recommender/item/",
    "recommender/item/?q=itle+77",
    "recommender/item/1/change/",
    "recommender/item/1/delete/",
    "lists/?user_id=user-7",
]


def logged_in() -> Client:
    from django.contrib.auth.models import User

    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("benchmark"))
    return client


def visit(client: Client, page: str) -> tuple[float, int]:
    with CaptureQueriesContext(connection) as queries:
        start = perf_counter()
        status = client.get(f"/admin/{page}").status_code
        seconds = perf_counter() - start
    if status != 200:
        raise SystemExit(f"/admin/{page} answered {status}")
    return seconds * 1000, len(queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="at least 1000")
    rows = max(parser.parse_args().rows, 1000)
    os.environ |= {"DJANGO_SETTINGS_MODULE": "tests.settings", "PPSR_LOG_LEVEL": "WARNING"}
    with running_services() as services:
        settings.DATABASES["default"].update(environ.Env.db_url_config(services.database_url))
        django.setup()
        call_command("migrate", verbosity=0)
        with connection.cursor() as cursor:
            cursor.execute(FILL.format(users=rows // 10, items=rows // 50))
        client = logged_in()
        print(f"{f'{rows:,} feedback rows':<50}{'first ms':>9}{'median ms':>11}{'queries':>9}")
        for template in PAGES:
            page = template.format(last_page=min(rows, 10_000) // 50)
            first, _ = visit(client, page)
            times, queries = zip(*(visit(client, page) for _ in range(REPEATS)), strict=True)
            print(f"/admin/{page:<43}{first:>9.0f}{median(times):>11.0f}{max(queries):>9}")
        connection.close()


if __name__ == "__main__":
    main()
