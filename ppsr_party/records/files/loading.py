"""Stores a folder's files, and says what came of it."""

from collections.abc import Iterator, Sequence
from functools import partial

from django.core.management.base import CommandError
from django.db import connection
from rich.progress import Progress

from ppsr_party.records import store
from ppsr_party.records.faults import BadRecords
from ppsr_party.records.files.errors import counted, listing, naming_os_errors, shown
from ppsr_party.records.files.sources import Source

# After this many changes, queries should not have to wait for autovacuum's statistics.
ANALYZE_FROM_ROWS = 5000


def load(sources: Sequence[Source], bars: Progress, *, dry_run: bool) -> list[store.Outcome]:
    # Every header is read first, so that a slip in the last file costs no time.
    batches = [_batch(source, bars) for source in sources]

    def checked() -> Iterator[store.Batch]:
        yield from batches
        _refuse_idle_renames(sources)

    try:
        outcomes = store.write(checked(), dry_run=dry_run)
    except BadRecords as error:
        raise CommandError(f"Nothing was stored. {listing(error.found)}") from None
    if not dry_run:
        _analyze(sources, outcomes)
    return outcomes


def summary(source: Source, outcome: store.Outcome) -> str:
    rest = outcome.received - outcome.created - outcome.updated
    counts = f"{outcome.created:,} created, {outcome.updated:,} updated"
    counts += f", {rest:,} unchanged or repeated" * bool(rest)
    mentioned = [f"new {name} named only here: {n:,}" for name, n in outcome.mentioned.items() if n]
    first = f"{source.path.name}: {counted(outcome.received, 'row')}, {counts}"
    return "\n  ".join([first, *mentioned, *source.notes])


def _batch(source: Source, bars: Progress) -> store.Batch:
    with naming_os_errors(source.path):
        size = source.path.stat().st_size
    watch = partial(bars.wrap_file, total=size, description=source.path.name)
    return store.Batch(source.table, source.records(watch), str(source.path))


def _refuse_idle_renames(sources: Sequence[Source]) -> None:
    """A mistyped --map would let in the very column that it was meant to keep out."""
    for rename in sources[0].options.renames:
        if not any(rename in source.naming.used for source in sources):
            raise CommandError(f"Nothing was stored. --map found no column {shown(rename.old)}.")


def _analyze(sources: Sequence[Source], outcomes: Sequence[store.Outcome]) -> None:
    names = {
        table.model._meta.db_table
        for source, outcome in zip(sources, outcomes, strict=True)
        if outcome.created + outcome.updated >= ANALYZE_FROM_ROWS
        for table in [source.table, *(target for _, target in source.table.references)]
    }
    if names:
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {', '.join(sorted(names))}")
