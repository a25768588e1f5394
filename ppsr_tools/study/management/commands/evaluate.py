from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from rich.console import Console

from ppsr.federation.terms import FederationError
from ppsr_party.records.files.errors import naming_os_errors
from ppsr_party.records.progress import progress_bars
from ppsr_tools.study import subjects
from ppsr_tools.study.evaluation.evaluate import evaluate
from ppsr_tools.study.evaluation.experiment import Progress, Subject
from ppsr_tools.study.evaluation.output import print_report, save_report
from ppsr_tools.study.evaluation.report import EvaluationError, Report
from ppsr_tools.study.federation import members
from ppsr_tools.study.public_sets import PUBLIC_SETS, from_public_set


class Command(BaseCommand):
    help = (
        "Compares the blend with plain baselines on your database, a folder of files or a public "
        "data set. It holds out the latest weeks or, where the feedback has no usable times, a "
        "quarter of the users. The live model is not changed."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "folder",
            metavar="DIR",
            type=Path,
            nargs="?",
            help="holds recommender/ and provider/, or a folder for each member of a federation",
        )
        add("--features", metavar="A,B", help=members.FEATURES_HELP)
        add("--ablations", action="store_true", help="of a federation's MuKGCN; takes minutes")
        add("--dataset", choices=PUBLIC_SETS, help="a public set, downloaded from its makers")
        add("--path", type=Path, help="read that set from this zip file or folder instead")
        add(
            "--labels",
            metavar="COLUMN",
            help="the item column to judge clusters by (default: label)",
        )
        add(
            "--by-users",
            action="store_true",
            help="hold out users even if the feedback has times, to compare the paper's methods",
        )
        add("--users", type=int, default=1000, metavar="N", help="the most to ask (default: 1000)")
        add("--seed", type=int, default=settings.PPSR_TRAINING.seed, help="(default: %(default)s)")
        add(
            "--out",
            type=Path,
            default=Path("quality-report"),
            metavar="DIR",
            help="where report.json and report.html go (default: %(default)s)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["folder"] and options["dataset"]:
            raise CommandError("Name a folder or a --dataset, not both.")
        if options["path"] and not options["dataset"]:
            raise CommandError("--path needs --dataset, to say which set it holds.")
        if options["users"] < 1 or not 0 <= options["seed"] < 2**32:
            raise CommandError("--users must be at least 1, and --seed from 0 to 4294967295.")
        try:
            with progress_bars() as bars:
                bar = bars.add_task("Reading the data", total=1)
                with naming_os_errors(out := options["out"]):
                    out.mkdir(parents=True, exist_ok=True)
                report = self.report(
                    options, lambda stage, done: bars.update(bar, description=stage, completed=done)
                )
                bars.update(bar, description="Done", completed=1)
        except (EvaluationError, FederationError) as error:
            raise CommandError(error) from None
        print_report(report, Console(file=options.get("stdout")))
        with naming_os_errors(out):
            shown = "The admin shows it too." if save_report(report, out) else "No database is up."
        self.stderr.write(f"Wrote report.html and report.json in {out}. {shown}", style_func=str)

    def report(self, options: dict[str, Any], progress: Progress) -> Report:
        folder, features, ablate = options["folder"], options["features"], options["ablations"]
        config = replace(settings.PPSR_TRAINING, seed=options["seed"])
        common = {"most_users": options["users"], "progress": progress}
        if folder and members.member_folders(folder):
            # Imported here, because it loads jax.
            from ppsr_tools.study.federation.evaluation import evaluate_federation

            return evaluate_federation(folder, features, config, ablate=ablate, **common)
        if features or ablate:
            raise CommandError("--features and --ablations need a DIR of members' folders.")
        return evaluate(
            self.subject(options),
            config,
            label=options["labels"],
            by_users=options["by_users"],
            **common,
        )

    def subject(self, options: dict[str, Any]) -> Subject:
        if options["dataset"]:
            return from_public_set(options["dataset"], options["path"], options["seed"])
        if options["folder"]:
            return subjects.from_folder(options["folder"], options["seed"])
        return subjects.from_database(options["seed"])
