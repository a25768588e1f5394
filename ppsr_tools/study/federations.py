"""What `evaluate` and `audit` do with a folder that holds a folder of files for each member."""

from importlib.util import find_spec
from pathlib import Path

from ppsr.federation.data import Holdings, Item, MemberData
from ppsr.federation.terms import FederationError, Terms
from ppsr.ranking.config import TrainingConfig
from ppsr_tools.study.audit.report import Section
from ppsr_tools.study.evaluation.experiment import Progress
from ppsr_tools.study.evaluation.report import EvaluationError, Report
from ppsr_tools.study.federation.audit import audit_federation
from ppsr_tools.study.federation.quality import Participant, Service, study_keys
from ppsr_tools.study.folders import read_service
from ppsr_tools.study.subjects import from_files

FEATURES_HELP = "the user columns that a federation shares (default: those that all members have)"
_ITEM_FIELDS = ("shared_id", "title", "hidden")


def member_folders(folder: Path) -> list[Path]:
    """None where the folder is that of a recommender and its provider."""
    found = sorted({file.parent for file in folder.glob("*/users.*")})
    return [] if (folder / "recommender").is_dir() else found


def read_members(folder: Path, features: str | None) -> tuple[Terms, dict[str, Service]]:
    services = {path.name: _read_member(path) for path in member_folders(folder)}
    if not services:
        raise FederationError(f"{folder} must hold a folder for each member, with its users.csv.")
    columns = [set().union(*service.member.features) for service in services.values()]
    terms = Terms.parse(features or ",".join(set.intersection(*columns)))
    if missing := set(terms.columns).difference(*columns):
        raise FederationError(f"No member's users have the column {min(missing)!r}.")
    return terms, services


def _read_member(folder: Path) -> Service:
    files = read_service(folder)
    training = from_files(folder.name, files, None, seed=0).data
    items = [
        Item(row["external_id"], **{name: row[name] for name in _ITEM_FIELDS if name in row})
        for row in files.items
    ]
    return Service(
        MemberData(files.user_ids, files.features, items, training.opinions, files.facts), training
    )


def evaluate_members(
    folder: Path,
    features: str | None,
    config: TrainingConfig,
    *,
    most_users: int,
    ablate: bool,
    progress: Progress,
) -> Report:
    if not find_spec("optax"):
        raise EvaluationError("Training MuKGCN takes the extra `hub`: pip install 'ppsr[hub]'.")
    from ppsr_tools.study.federation.evaluation import evaluate_federation

    (terms, services), seed = read_members(folder, features), config.seed
    members = [
        Participant.of(name, service, terms, study_keys(name, seed), seed, most_users)
        for name, service in services.items()
    ]
    title = f"the federation {folder.resolve().name}"
    return evaluate_federation(title, members, config, ablate=ablate, progress=progress)


def audit_members(folder: Path, features: str | None, seed: int) -> list[Section]:
    terms, services = read_members(folder, features)
    members = {
        name: Holdings.of(service.member, terms, study_keys(name, seed))
        for name, service in services.items()
    }
    return audit_federation(members, seed)
