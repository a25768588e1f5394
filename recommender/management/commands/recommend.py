import os
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import connection
from threadpoolctl import threadpool_limits

from ppsr.ranking.sources.social import SOCIAL
from ppsr_party.records.commands import encoding
from ppsr_party.records.files import read_ids, write_csv
from ppsr_party.records.kinds import BadValue
from ppsr_party.records.progress import progress_bars
from recommender import sources
from recommender.exchange import social_lists
from recommender.exchange.models import Exchange
from recommender.models import User
from recommender.scenarios.models import Scenario
from recommender.serving import lists, upkeep
from recommender.serving.conditions import Condition
from recommender.serving.requests import ListRequest

COLUMNS = ("user_id", "rank", "item_id", "score", "source")
LOGGED_COLUMNS = (*COLUMNS, "title", "reason", "answer_id")
PATIENCE_SECONDS = 45
USERS_PER_TASK = 250
MOST_PROCESSES = 8

Row = tuple[object, ...]
# Some users' rows, and how many of those users have each social status.
Result = tuple[list[Row], Counter[str]]


class Command(BaseCommand):
    help = "Writes each user's list, the same as the API's, after running their missing exchanges."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--users", type=Path, required=True, metavar="FILE", help="an id a line"
        )
        parser.add_argument("--encoding", type=encoding, help="of that file, if it is not UTF-8")
        parser.add_argument("-n", type=int, default=10, help="items for each user (default: 10)")
        parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
        parser.add_argument("--source", choices=sources.names(), help="use this source alone")
        parser.add_argument("--scenario", metavar="NAME", help="apply this scenario's rules")
        for name in ("category", "attribute", "exclude"):
            parser.add_argument(f"--{name}", action="append", default=[], help="as in the API")
        parser.add_argument("--include-seen", action="store_true", help="as in the API")
        parser.add_argument("--variety", type=float, help="as in the API")
        parser.add_argument(
            "--log",
            action="store_true",
            help="log the lists as shown, and add each item's title, reason and answer_id",
        )
        parser.add_argument(
            "--no-exchange", action="store_true", help="use only the social lists that are stored"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["n"] < 1:
            raise CommandError("-n must be at least 1.")
        if options["variety"] is not None and not 0 <= options["variety"] <= 1:
            raise CommandError("--variety must be from 0 to 1.")
        if options["out"] and not options["out"].parent.is_dir():
            raise CommandError(f"There is no folder {options['out'].parent}.")
        try:
            conditions = [Condition.parse(text) for text in options["attribute"]]
        except BadValue as error:
            raise CommandError(f"--attribute {error}.") from None
        if any(each.is_about_item for each in conditions):
            raise CommandError("--attribute cannot have $item: these lists are about no item.")
        if (name := options["scenario"]) and not Scenario.objects.filter(name=name).exists():
            raise CommandError(f"There is no scenario named {name!r}.")
        if options["source"]:
            self.warn_if_lacking(options["source"])
        passed_on = ("n", "source", "scenario", "category", "exclude", "include_seen", "variety")
        request = ListRequest(attribute=conditions, **{name: options[name] for name in passed_on})
        listed = read_ids(options["users"], header="user_id", encoding=options["encoding"])
        user_ids = list(dict.fromkeys(listed))
        if not options["no_exchange"] and options["source"] in (None, SOCIAL):
            self.run_exchanges(user_ids)
        columns = LOGGED_COLUMNS if options["log"] else COLUMNS
        write_csv(options["out"], columns, self.rows(user_ids, request, options["log"]))

    def warn_if_lacking(self, source: str) -> None:
        live = upkeep.current()
        names = [*(each.name for each in live.model.sources), *live.further]
        if source not in names:
            self.stderr.write(f"The lists will be empty. The model has only {', '.join(names)}.")

    def run_exchanges(self, user_ids: list[str]) -> None:
        users = User.objects.filter(external_id__in=user_ids)
        with progress_bars() as bars:
            bar = bars.add_task("Exchanges")
            try:
                social_lists.run_missing(
                    users,
                    patience=PATIENCE_SECONDS,
                    progress=lambda done, total: bars.update(
                        bar, completed=done or not total, total=total or 1
                    ),
                )
            except social_lists.Stalled as reason:
                advice = "The exchanges stay queued. Add --no-exchange to write lists without them."
                raise CommandError(f"{reason} {advice}") from None
        failed = social_lists.failures(Exchange.objects.filter(user__in=users))
        for error, count in Counter(failed).items():
            self.stderr.write(f"{count:,} exchanges gave no list. {error}")

    def rows(self, user_ids: list[str], request: ListRequest, log: bool) -> Iterator[Row]:
        statuses: Counter[str] = Counter()
        starts = range(0, len(user_ids), USERS_PER_TASK)
        parts = [user_ids[start : start + USERS_PER_TASK] for start in starts]
        work = partial(_lists, request, log)
        with _side_by_side(work, parts) as results, progress_bars() as bars:
            for rows, counted in bars.track(results, len(parts), description="Lists"):
                statuses += counted
                yield from rows
        counts = "".join(f", {count:,} {status}" for status, count in statuses.most_common())
        self.stderr.write(f"{len(user_ids):,} users{counts}.", style_func=str)


@contextmanager
def _side_by_side(
    work: Callable[[list[str]], Result], parts: list[list[str]]
) -> Iterator[Iterator[Result]]:
    if (processes := min(len(parts), os.cpu_count() or 1, MOST_PROCESSES)) < 2:
        yield map(work, parts)
        return
    # The processes inherit the model, and each makes its own connection.
    upkeep.current()
    connection.close()
    pool = ProcessPoolExecutor(processes, get_context("fork"))
    try:
        with threadpool_limits(1):
            yield pool.map(work, parts)
    finally:
        pool.shutdown(cancel_futures=True)


def _lists(request: ListRequest, log: bool, user_ids: list[str]) -> Result:
    rows: list[Row] = []
    statuses: Counter[str] = Counter()
    pages = lists.first_pages(request, user_ids, is_shown=log)
    for user_id, page in zip(user_ids, pages, strict=True):
        visitor = page.visitor
        statuses[f"social {visitor.social_status}" if visitor.user_pk else "unknown"] += 1
        for rank, entry in enumerate(page.entries, start=1):
            more = (entry.title, entry.reason, str(page.answer_id)) if log else ()
            rows.append((user_id, rank, entry.item_id, entry.score, entry.source, *more))
    return rows, statuses
