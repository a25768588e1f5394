"""What the hub's commands and a member's have in common."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from federation.replica import Replica
from ppsr.federation.terms import FederationError
from ppsr.ledger import exports, signing
from ppsr.ledger.statements import Violation

FEATURES_HELP = (
    "the shared user columns, as in sex,age,income:20000:50000 (numbers are range edges)"
)


class FederationCommand(BaseCommand):
    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        except (Violation, FederationError, OSError) as error:
            raise CommandError(str(error)) from None


class ExportCommand(FederationCommand):
    help = "Writes the ledger, up to its last co-signed head, for `ppsr verify-ledger`."
    replica: type[Replica]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--keys", type=Path, metavar="FILE", help="write the members' keys too")
        parser.add_argument(
            "--entry", type=int, metavar="N", help="only this entry, with a proof of inclusion"
        )

    def handle(self, *args: Any, file: Path, keys: Path | None, **options: Any) -> str:
        replica, index = self.replica.current(), options["entry"]
        records = replica.cosigned_records()
        if index is None:
            file.write_bytes(b"".join(exports.as_lines(records)))
        elif 0 <= index < len(records):
            file.write_bytes(signing.canonical(exports.excerpt(records, index)) + b"\n")
        else:
            raise CommandError(f"The co-signed entries are 0 to {len(records) - 1}.")
        if keys:
            keys.write_text(json.dumps(exports.public_keys(records), indent=2) + "\n")
        return f"Wrote {f'{len(records):,} entries' if index is None else f'entry {index}'}."
