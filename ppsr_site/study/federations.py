"""What `evaluate` and `audit` do with a folder that holds a folder of files for each member."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from ppsr.audit.report import Section
from ppsr.evaluation.experiment import Progress
from ppsr.evaluation.report import EvaluationError, Report
from ppsr.federation.data import Holdings, Item, MemberData
from ppsr.federation.study.audit import audit_federation
from ppsr.federation.study.quality import Participant, Service, study_keys
from ppsr.federation.terms import FederationError, Terms
from ppsr.ranking.data import TrainingConfig
from ppsr_site.study.folders import read_service
from ppsr_site.study.subjects import from_files

FEATURES_HELP = "DIR holds a folder for each member of a federation that shares these user columns"


def read_members(folder: Path, terms: Terms) -> Iterator[tuple[str, Service]]:
    """A member's folder is one that has a file of users."""
    folders = sorted({file.parent for file in folder.glob("*/users.*")})
    if not folders:
        raise FederationError(f"{folder} must hold a folder for each member, with its users.csv.")
    unseen = set(terms.columns)
    for path in folders:
        files = read_service(path)
        training = from_files(path.name, files, None, seed=0).data
        items = [
            Item(
                row["external_id"],
                row.get("shared_id", ""),
                row.get("title", ""),
                row.get("hidden", False),
            )
            for row in files.items
        ]
        unseen.difference_update(*files.features)
        member = MemberData(files.user_ids, files.features, items, training.opinions, files.facts)
        yield path.name, Service(member, training)
    if unseen:
        raise FederationError(f"No member's users have the column {min(unseen)!r}.")


def evaluate_members(
    folder: Path,
    features: str,
    config: TrainingConfig,
    *,
    most_users: int,
    ablate: bool,
    progress: Progress,
) -> Report:
    if not find_spec("optax"):
        raise EvaluationError("Training MuKGCN takes the extra `hub`: pip install 'ppsr[hub]'.")
    from ppsr.federation.study.evaluation import evaluate_federation

    terms, seed = Terms.parse(features), config.seed
    members = [
        Participant.of(name, service, terms, study_keys(name, seed), seed, most_users)
        for name, service in read_members(folder, terms)
    ]
    title = f"the federation {folder.resolve().name}"
    return evaluate_federation(title, members, config, ablate=ablate, progress=progress)


def audit_members(folder: Path, features: str, seed: int) -> list[Section]:
    terms = Terms.parse(features)
    members = {
        name: Holdings.of(service.member, terms, study_keys(name, seed))
        for name, service in read_members(folder, terms)
    }
    return audit_federation(members, seed)
