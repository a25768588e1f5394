from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from ppsr_party.backups import archive, database, restoring
from ppsr_party.backups.archive import Archive
from ppsr_party.home import home
from ppsr_tools.stack.control import party_stopped


class Command(BaseCommand):
    help = (
        "Puts a backup in the place of the party's database, all or nothing. If it was made under "
        f"another PPSR_KEY_SECRET, give that one in the variable {archive.OLD_SECRET}."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--replace", action="store_true", help="delete the data that is there")
        parser.add_argument(
            "--carry-over",
            metavar="NEWER",
            type=Path,
            help="also keep the erasures and spent budgets in this carry-over file",
        )
        parser.add_argument(
            "--no-carry-over",
            action="store_true",
            help="do not read the carry-over files in PPSR_CARRY_OVER_DIR",
        )
        parser.add_argument(
            "--unauthenticated",
            action="store_true",
            help="accept a backup of release 0.1.0, which anyone could have forged",
        )
        parser.add_argument("--check", action="store_true", help="only check the files")

    def handle(
        self, *args: Any, file: Path, replace: bool, carry_over: Path | None, **options: Any
    ) -> None:
        backup = archive.verified(file)
        restoring.require_fitting(backup)
        newer = [restoring.carry_over_file(carry_over)] if carry_over else []
        what = f"the {backup.manifest.party} as of {backup.manifest.made_at:%F %T} UTC"
        if not (backup.is_authenticated or options["unauthenticated"]):
            raise CommandError(
                f"{file} is a backup of release 0.1.0, which anyone could have forged. If nobody "
                "else can have written to it, add --unauthenticated."
            )
        if options["check"]:
            self.stdout.write(f"{file} is a whole backup of {what}.")
            return
        database.require_own()
        database.require_known()
        if not replace:
            restoring.require_empty()
        with party_stopped(home(), settings.PPSR_PARTY):
            restoring.require_alone()
            if not options["no_carry_over"]:
                newer += restoring.carry_over_files_in(settings.PPSR_CARRY_OVER_DIR)
            outcome = restoring.restore(backup, newer)
            self.stdout.write(f"Restored {what}.")
            self._report(outcome, newer, is_replaced=replace)

    def _report(
        self, outcome: restoring.Outcome, newer: list[Archive], *, is_replaced: bool
    ) -> None:
        for file in newer:
            self.stdout.write(f"Read {file.path}, as of {file.manifest.made_at:%F %T} UTC.")
        if is_replaced or newer:
            self.stdout.write(
                "Later erasures and withdrawals that the replaced database or a carry-over file "
                f"knew of, and that were made again: {outcome.repeated:,}."
            )
        else:
            self.stdout.write(
                f"No carry-over file was read from {settings.PPSR_CARRY_OVER_DIR}, so later "
                "erasures and withdrawals are undone."
            )
        for statement in outcome.not_kept:
            self.stdout.write(f"This is gone. If it was your own, make it again: {statement};")
        if outcome.undone:
            self.stdout.write(
                f"Release 0.1.0 made {outcome.undone:,} more, and kept no record of whom. "
                "They are undone, so repeat them."
            )
