from argparse import ArgumentParser
from datetime import datetime
from time import monotonic, sleep
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ppsr_party.records.progress import follow, progress_bars
from recommender.exchange import epochs, groups, pairing, social_lists
from recommender.exchange.models import Epoch

# How long the upload may stand still before the provider and the workers are looked at.
PATIENCE_SECONDS = 30


class Command(BaseCommand):
    help = "Freezes the panel as it is now, and waits until the provider has taken it in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--no-wait", action="store_true", help="return once it is frozen, before the upload"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        if pairing.current() is None:
            raise CommandError("No provider is paired.")
        if reason := groups.why_no_epoch():
            raise CommandError(reason)
        job = epochs.renew()
        follow(job)
        if options["no_wait"] and Epoch.objects.exists():
            return "The epoch is frozen. The console shows its upload, and whether it is refused."
        try:
            epoch = _follow_upload(since=job.created_at)
        except social_lists.Stalled as stall:
            raise CommandError(f"{stall} The upload stays queued.") from None
        if epoch is None:
            raise CommandError(groups.why_no_epoch() or "No linked user likes anything.")
        if epoch.state == Epoch.State.REFUSED:
            raise CommandError(epoch.refusal)
        return f"Done. The new epoch serves, with {epoch.panel_size:,} members."


def _follow_upload(since: datetime) -> Epoch | None:
    """The newest epoch, once it serves or has been refused."""
    uploaded, moved_at = 0, monotonic()
    with progress_bars() as bars:
        bar = bars.add_task("Uploading")
        while True:
            # This also refuses an upload whose job has failed, which would otherwise never end.
            epoch = epochs.try_again(refused_before=since)
            if epoch is None or epoch.state in (Epoch.State.SERVING, Epoch.State.REFUSED):
                return epoch
            bars.update(bar, completed=epoch.uploaded, total=epoch.panel_size)
            if epoch.uploaded != uploaded:
                uploaded, moved_at = epoch.uploaded, monotonic()
            elif monotonic() - moved_at > PATIENCE_SECONDS:
                social_lists.raise_if_stalled()
                moved_at = monotonic()
            sleep(social_lists.POLL_SECONDS)
