"""Time every page of the consoles, and count its queries, over large tables.

    python -m benchmarks.admin [--rows 1000000] [--repeats 5]

It starts a throwaway PostgreSQL with a recommender's and a provider's tables, and fills them with
SQL: first with a hundredth of the rows, on which two models are trained, and then with the rest.
For every ten feedback rows there are a user, five answers in six scenarios over 90 days, an
account with ten follows, and a job. The product's own duty counts those answers, and the log is
then pruned. Times are through Django's test client: the median of five requests after a first.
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
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from django.utils.module_loading import autodiscover_modules

from tests.services import running_services

DAYS = 90

CATALOGUE = """
    INSERT INTO recommender_item (
        external_id, title, description, categories, tags, hidden, shared_id, group_id, texts,
        attributes, revision
    )
    SELECT 'item-' || n, 'Title ' || n, repeat('word' || n % 500 || ' ', 50), '{{a}}', '{{b,c}}',
        false, '', '', '{{}}', '{{}}', 0
    FROM generate_series(1, {items}) AS n;

    INSERT INTO recommender_scenario (name, rules)
    SELECT 'place-' || n, '{{}}' FROM generate_series(1, 6) AS n;
"""
# One item holds a tenth of all the feedback, and each of those rows cites an answer.
FILL = """
    CREATE TEMPORARY VIEW person AS
    SELECT n, now() - (1 + n::bigint * 7919 % 128000) * interval '1 minute' AS at
    FROM generate_series({first}, {last}) AS n;

    INSERT INTO recommender_user (external_id, social_id, features)
    SELECT 'user-' || n, '', '{{}}' FROM person;

    INSERT INTO recommender_answer (
        id, route, user_id, items, sources, earlier_items, scenario_id, created_at
    )
    SELECT md5(n || ' ' || k)::uuid, 'recommendations', n,
        ARRAY(SELECT CASE i WHEN 0 THEN 1 ELSE 2 + (n * 9 + i) % ({items} - 1) END
            FROM generate_series(0, 9) AS i),
        ARRAY(SELECT ('{{popular,social,cluster,related,next,repeat}}'::text[])[1 + (n / 6 + i) % 6]
            FROM generate_series(0, 9) AS i),
        '{{}}', 1 + (n + k) % 6, at
    FROM person, generate_series(0, 4) AS k;

    INSERT INTO recommender_feedback (
        user_id, item_id, type, value, timestamp, comment, answer_id,
        order_id, quantity, price, untimed, occurrence
    )
    SELECT n, CASE k WHEN 0 THEN 1 ELSE 2 + (n * 9 + k) % ({items} - 1) END,
        CASE WHEN k = 0 AND n % 5 = 0 THEN 'purchase' ELSE 'like' END, 1, at, '',
        CASE k WHEN 0 THEN md5(n || ' 0')::uuid END, '', 1, 9, true, ''
    FROM person, generate_series(0, 9) AS k;

    INSERT INTO osn_provider_account (external_id) SELECT 'account-' || n FROM person;
    INSERT INTO osn_provider_follow (follower_id, followee_id)
    SELECT n, 1 + (n + k) % {last} FROM person, generate_series(0, 9) AS k;

    INSERT INTO workers_job (
        kind, arguments, queue, priority, state, attempts, crashes, stage, progress, result, error,
        request_id, finished_at
    )
    SELECT 'exchange', '{{}}', 'exchange', 0, 'done', 1, 0, '', 1, '{{}}', '', '', now()
    FROM person;

    DROP VIEW person;
    ANALYZE;
"""
DASHBOARDS = ["", "?days=90", "?days=90&by=scenario"]
FURTHER_PAGES = [
    "recommender/feedback/?q=user-7",
    "recommender/feedback/?q=item-1",
    "recommender/feedback/?type__exact=dislike",
    "recommender/user/?q=user-7",
    "recommender/item/?q=itle+77",
    "lists/?user_id=user-7",
    "why/?user_id=user-7&item_id=item-9&scenario=place-1",
]


def logged_in() -> Client:
    from django.contrib.auth.models import User

    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("benchmark"))
    return client


def fill(first: int, last: int, items: int) -> float:
    """Returns the seconds that counting the whole log took."""
    from recommender import retention
    from recommender.trends import counting
    from recommender.trends.models import CountingProgress

    with connection.cursor() as cursor:
        cursor.execute(FILL.format(first=first, last=last, items=items))
        cursor.execute("TRUNCATE recommender_dailyfigure, recommender_countingprogress")
    start = perf_counter()
    with override_settings(PPSR_ANSWER_DAYS=DAYS):
        while not CountingProgress.objects.filter(credited_revision__gte=0).exists():
            counting.catch_up()
    seconds = perf_counter() - start
    retention.prune()
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
    return seconds


def train_twice() -> None:
    from recommender.training import job, schedule
    from workers import jobs

    for clusters in (2, 3):
        schedule.train_now(clusters=clusters, force=True)
        jobs.run_next("batch", {schedule.JOB: job.train})


def visit(client: Client, url: str) -> tuple[float, int]:
    with CaptureQueriesContext(connection) as queries:
        start = perf_counter()
        status = client.get(url, follow=True).status_code
        seconds = perf_counter() - start
    if status != 200:
        raise SystemExit(f"{url} answered {status}")
    return seconds * 1000, len(queries)


def measure(client: Client, url: str, repeats: int) -> tuple[float, int]:
    visit(client, url)
    times, queries = zip(*(visit(client, url) for _ in range(repeats)), strict=True)
    return median(times), max(queries)


def report(rows: int, repeats: int) -> None:
    from tests.admin.addresses import addresses

    users, items = rows // 10, rows // 50
    with connection.cursor() as cursor:
        cursor.execute(CATALOGUE.format(items=items))
    fill(1, users // 100, items)
    train_twice()
    client, (showing, doing) = logged_in(), addresses()
    urls = [f"/admin/{page}" for page in DASHBOARDS + FURTHER_PAGES] + showing + doing
    few = {url: measure(client, url, 1)[1] for url in urls}
    seconds = fill(users // 100 + 1, users, items)
    print(f"Counted {users * 5:,} answers of {DAYS} days, and credited them, in {seconds:.0f} s.")
    print(f"{f'{rows:,} feedback rows':<62}{'ms':>6}{'queries':>9}{'at 1%':>7}")
    for url in urls:
        time, queries = measure(client, url, repeats)
        print(f"{url[:60]:<62}{time:>6.0f}{queries:>9}{few[url]:>7}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="at least 20000")
    parser.add_argument("--repeats", type=int, default=5, help="timed requests for each page")
    options = parser.parse_args()
    os.environ |= {"DJANGO_SETTINGS_MODULE": "tests.settings", "PPSR_LOG_LEVEL": "WARNING"}
    with running_services() as services:
        settings.DATABASES["default"].update(environ.Env.db_url_config(services.database_url))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = services.redis_url
        django.setup()
        autodiscover_modules("admin")
        call_command("migrate", verbosity=0)
        report(max(options.rows, 20_000), options.repeats)
        connection.close()


if __name__ == "__main__":
    main()
