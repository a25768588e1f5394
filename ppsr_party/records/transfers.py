"""The console's uploads and exports. A worker runs the party's own `load` and `export` on them."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from django.core.files import File
from django.core.management import CommandError, call_command, get_commands, load_command_class
from django.db import connections, transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ppsr_party.records.commands import LoadCommand
from ppsr_party.records.faults import printable
from ppsr_party.records.files.loading import Progress
from ppsr_party.records.models import Transfer
from workers import jobs
from workers.jobs import JobFailed, Lease

LOAD_JOB = "load file"
EXPORT_JOB = "export files"
REFUSED_ROWS = "refused-rows.csv"
CHUNK_BYTES = 2**20
# They hold people's data, which erasing a person does not reach.
KEPT = timedelta(days=1)
IDLE = Q(job=None) | Q(job__finished_at__isnull=False)


def load_command() -> LoadCommand:
    return cast(LoadCommand, load_command_class(get_commands()["load"], "load"))


@transaction.atomic
def upload(file: "File[bytes]", table: str) -> Transfer:
    transfer = Transfer.objects.create(name=file.name or "upload.csv", table=table)
    _store(transfer, file.chunks(CHUNK_BYTES), is_result=False)
    return transfer


@transaction.atomic
def start_load(transfer: Transfer, arguments: Sequence[str]) -> None:
    """Does nothing if it is being loaded, as after a double click."""
    locked = Transfer.objects.select_for_update().get(pk=transfer.pk)
    if not locked.job or locked.job.finished_at:
        queue = load_command().queue
        transfer.job = jobs.enqueue(LOAD_JOB, queue=queue, pk=transfer.pk, arguments=arguments)
        transfer.report = ""
        transfer.save()


@transaction.atomic
def start_export(arguments: Sequence[str]) -> Transfer:
    transfer = Transfer.objects.create(name=f"export-{timezone.now():%Y%m%d-%H%M%S}.zip")
    queue = load_command().queue
    transfer.job = jobs.enqueue(EXPORT_JOB, queue=queue, pk=transfer.pk, arguments=arguments)
    transfer.save()
    return transfer


def content(transfer: Transfer, *, is_result: bool) -> Iterator[bytes]:
    chunks = transfer.chunks.filter(is_result=is_result)
    for pk in chunks.order_by("pk").values_list("pk", flat=True):
        yield bytes(chunks.get(pk=pk).content)


@contextmanager
def on_disk(transfer: Transfer) -> Iterator[Path]:
    """The upload, under its own name. An error that names it leaves the folder out."""
    with TemporaryDirectory(prefix="ppsr-") as folder:
        path = Path(folder, transfer.name)
        with path.open("wb") as file:
            file.writelines(content(transfer, is_result=False))
        try:
            yield path
        except CommandError as error:
            raise CommandError(printable(str(error)).replace(f"{folder}/", "")) from None


def load(lease: Lease, pk: int, arguments: list[str]) -> None:
    with _working_on(lease, pk) as (transfer, folder, progress), on_disk(transfer) as path:
        out, refused = StringIO(), folder / REFUSED_ROWS
        if transfer.choices.get("skip_bad"):
            arguments = [*arguments, f"--skip-bad={refused}"]
        with lease.finishing():
            call_command(load_command(), path, *arguments, stdout=out, progress=progress)
            transfer.chunks.all().delete()
            _conclude(transfer, out.getvalue(), refused if refused.exists() else None)


def export(lease: Lease, pk: int, arguments: list[str]) -> None:
    with _working_on(lease, pk) as (transfer, folder, progress):
        out, files = StringIO(), folder / "export"
        call_command("export", files, *arguments, stdout=out, progress=progress)
        archive = Path(shutil.make_archive(str(files), "zip", files))
        with lease.finishing():
            _conclude(transfer, out.getvalue(), archive)


HANDLERS: dict[str, jobs.Handler] = {LOAD_JOB: load, EXPORT_JOB: export}


def prune() -> None:
    Transfer.objects.filter(IDLE, created_at__lt=Now() - KEPT).delete()


@contextmanager
def _working_on(lease: Lease, pk: int) -> Iterator[tuple[Transfer, Path, Progress]]:
    if not (transfer := Transfer.objects.filter(pk=pk, job=lease.job).first()):
        raise JobFailed("Its file has been deleted, or loaded by a later job.")
    # A thread has its own connection, so its reports show before the load's transaction ends.
    with TemporaryDirectory(prefix="ppsr-") as folder, ThreadPoolExecutor(1) as reporter:

        def progress(stage: str, share: float) -> None:
            reporter.submit(lease.report, stage[:100], share).result()

        try:
            yield transfer, Path(folder), progress
        except CommandError as error:
            # The message quotes rows, so it stays with the file and goes when that does.
            Transfer.objects.filter(pk=pk).update(report=str(error))
            raise JobFailed("It was refused. The file's page says why.") from None
        finally:
            reporter.submit(connections.close_all)


def _conclude(transfer: Transfer, report: str, result: Path | None) -> None:
    Transfer.objects.filter(pk=transfer.pk).update(report=report)
    if result:
        with result.open("rb") as file:
            _store(transfer, iter(partial(file.read, CHUNK_BYTES), b""), is_result=True)


def _store(transfer: Transfer, chunks: Iterable[bytes], *, is_result: bool) -> None:
    for chunk in chunks:
        transfer.chunks.create(is_result=is_result, content=chunk)
