"""Count the calls and the hours that it takes to read members from Mastodon.

    python -m benchmarks.mastodon_reading [--members 10000] [--largest 5000]

The provider's own jobs read from the stand-in server, which enforces Mastodon's default rate
limits on a clock that moves on by one turn of the round at a time. Follows are log-normal, with a
median of 100 and a mean of about 200. In a day, three in ten members post and favourite, two in ten
follow someone, and one in ten unfollows someone. One in thirty is due a reading of every page.
"""

import argparse
import logging
import os
import random
import time
from collections import Counter
from datetime import timedelta
from statistics import mean, median
from typing import Any

import django
import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.models.functions import Now
from django.utils.module_loading import autodiscover_modules

from ppsr_tools.stand_in import StandIn
from ppsr_tools.stand_in.world import Account
from tests.services import running_services

FOLLOWED_ACCOUNTS = 50_000
POSTS_EACH = 5


class Trial:
    def __init__(self, server: StandIn) -> None:
        from tests.mastodon_site import MastodonSite

        self.server, self.world, self.random = server, server.world, random.Random(0)
        self.site: Any = MastodonSite(server, work)  # type: ignore[no-untyped-call]
        self.now = 0.0
        server.clock = lambda: self.now
        self.others = [self.world.add_account(f"other{n}") for n in range(FOLLOWED_ACCOUNTS)]
        self.posts = [self.world.post(each, "<p>Some words</p>") for each in self.others[:5000]]

    def member(self, follows: int, posts: int) -> Account:
        member = self.world.add_account("member")
        self.world.follow(member, *self.random.sample(self.others, follows))
        self.write(member, posts)
        return member

    def write(self, member: Account, posts: int) -> None:
        self.world.favourite(member, *self.random.sample(self.posts, posts))
        for _ in range(posts):
            self.world.post(member, "<p>A few words about a <em>book</em></p>" * 4)

    def connect(self, member: Account) -> tuple[float, int]:
        """The seconds and the calls of their first reading, in new windows of the limits."""
        self.now += 900
        self.server.requests.clear()
        self.site.link(member)
        started = time.perf_counter()
        self.site.work()
        seconds = time.perf_counter() - started
        self.check(member)
        return seconds, len(self.server.requests)

    def check(self, member: Account) -> None:
        if self.site.follows(member) != {each.id for each in member.following}:
            raise SystemExit("The stored follows differ from the server's.")

    def live_a_day(self, member: Account) -> None:
        if self.random.random() < 0.3:
            self.write(member, 2)
        if self.random.random() < 0.2:
            self.world.follow(member, self.random.choice(self.others))
        if self.random.random() < 0.1 and member.following:
            del member.following[self.random.choice(list(member.following))]

    def first_readings(self, largest: int) -> None:
        from osn_provider.mastodon.models import Reading

        for follows, repeats in ((200, 6), (largest, 1)):
            runs = [self.connect(self.member(follows, 40)) for _ in range(repeats)]
            seconds = median(seconds for seconds, _ in runs)
            print(f"First reading of {follows:,} follows: {runs[0][1]} calls, {seconds:.2f} s")
        Reading.objects.all().delete()

    def daily_round(self, size: int) -> None:
        from osn_provider.mastodon import schedule
        from osn_provider.mastodon.models import Reading

        counts = [min(round(self.random.lognormvariate(4.6, 1.18)), 7500) for _ in range(size)]
        members = [self.member(count, POSTS_EACH) for count in counts]
        for member in members:
            self.connect(member)
            self.live_a_day(member)
        Reading.objects.update(due_at=Now())
        every_thirtieth = [each.id for each in members[::30]]
        overdue = Reading.objects.filter(account__external_id__in=every_thirtieth)
        overdue.update(follows_read_at=Now() - timedelta(days=30))
        self.server.requests.clear()
        self.now = began = self.now + 900
        started = time.perf_counter()
        while self.site.turn():
            self.now += schedule.TURN_SECONDS
        seconds, requests = time.perf_counter() - started, self.server.requests
        for member in members:
            self.check(member)
        busiest = max(Counter(each.at // 300 for each in requests).values())
        refused = sum(each.status != 200 for each in requests)
        hours = (self.now - began) / 3600
        print(
            f"{size:,} members, with {mean(counts):.0f} follows on average, {max(counts):,} at most"
        )
        print(f"A daily round: {len(requests) / size:.2f} calls each, {hours:.2f} hours")
        print(f"At most {busiest} calls in five minutes, {refused} refused")
        print(f"Work: {1000 * seconds / size:.0f} ms each, including the stand-in's")
        print(f"At that pace, 10,000 members take {hours * 10_000 / size:.1f} hours")


def work(queue: str) -> None:
    from workers import jobs

    while jobs.run_next(queue, jobs.HANDLERS):
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--members", type=int, default=10_000)
    parser.add_argument("--largest", type=int, default=5000, help="one member's follows")
    options = parser.parse_args()
    os.environ |= {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    with running_services() as services, StandIn() as server:
        settings.DATABASES["default"].update(environ.Env.db_url_config(services.database_url))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = services.redis_url
        django.setup()
        logging.disable(logging.INFO)
        autodiscover_modules("tasks")
        call_command("migrate", verbosity=0)
        trial = Trial(server)
        trial.first_readings(options.largest)
        trial.daily_round(options.members)
        connection.close()


if __name__ == "__main__":
    main()
