"""Audits the files in a folder under the operator's own settings."""

from pathlib import Path

from django.conf import settings

from ppsr.feedback import opinions
from ppsr_tools.study.audit.exchange import audit_exchange
from ppsr_tools.study.audit.report import AuditError, Section
from ppsr_tools.study.audit.subject import Effort, Parties, Settings
from ppsr_tools.study.folders import read_network, read_service


def audit_folder(folder: Path, list_length: int, effort: Effort, seed: int) -> list[Section]:
    if not all((folder / party).is_dir() for party in ("recommender", "provider")):
        raise AuditError(f"{folder} must hold the folders `recommender` and `provider`.")
    service, network = read_service(folder / "recommender"), read_network(folder / "provider")
    parties = Parties(
        opinions(service.events, settings.PPSR_FEEDBACK),
        service.social_ids,
        network.graph,
        network.links,
    )
    terms = Settings(settings.PPSR_EPOCH, settings.PPSR_BLINDING, list_length)
    return audit_exchange(parties, terms, effort, seed)
