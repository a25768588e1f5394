"""What `evaluate` studies: a folder of files, or the operator's database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
from django.conf import settings

from ppsr.exchange.epoch import freeze_panel
from ppsr.exchange.in_the_clear import exchange_in_the_clear
from ppsr.exchange.weights import weigh
from ppsr.federation.scoring import SOURCES as FEDERATED
from ppsr.ranking.fitting import TrainingData
from ppsr.vocabulary import Vocabulary
from ppsr_tools.study.evaluation.experiment import Subject
from ppsr_tools.study.evaluation.report import EvaluationError
from ppsr_tools.study.federation.served import sources_knowing
from ppsr_tools.study.folders import NetworkFiles, ServiceFiles, read_network, read_service
from recommender import sources
from recommender.models import Item, User
from recommender.training import job


def from_database(seed: int) -> Subject:
    taken = job.take_snapshot()
    attributes = dict(Item.objects.exclude(attributes={}).values_list("pk", "attributes"))
    # The federation's served sources have seen the likes that are about to be held out.
    loaded = sources.further(taken.data.items)
    others = {name: source for name, source in loaded.items() if name not in FEDERATED}
    return Subject(
        "your data",
        taken.data,
        facts={"Social lists": "Those that real exchanges have stored"},
        linked=taken.social_ids,
        social_lists=lambda known, users: job.stored_social_lists(users),
        features=dict(User.objects.exclude(features={}).values_list("pk", "features")),
        further=lambda known: {**others, **sources_knowing(known, seed)},
        attributes=[attributes.get(key, {}) for key in taken.data.items.pks.tolist()],
    )


def from_folder(folder: Path, seed: int) -> Subject:
    if not (folder / "recommender").is_dir():
        raise EvaluationError(
            f"{folder} must hold a folder `recommender`, and may hold `provider`."
        )
    service = read_service(folder / "recommender")
    network = read_network(folder / "provider") if (folder / "provider").is_dir() else None
    return from_files(folder.resolve().name, service, network, seed)


def from_files(
    title: str, service: ServiceFiles, network: NetworkFiles | None, seed: int
) -> Subject:
    events = service.events
    data = TrainingData.of(
        Vocabulary(np.arange(len(service.items))),
        service.contents(np.zeros(len(events), bool)),
        events,
        settings.PPSR_FEEDBACK,
        [
            (int(events["user"][event]), int(events["item"][event]), comment)
            for event, comment in service.comments.items()
        ],
    )
    subject = Subject(
        title,
        data,
        features=dict(enumerate(service.features)),
        attributes=[item.get("attributes", {}) for item in service.items],
    )
    if network is None:
        return subject
    how = f"Exchanges with the real integers and noise (ε = {settings.PPSR_BLINDING.epsilon:g})"
    return replace(
        subject,
        facts={"Social lists": f"{how}, but no encryption"},
        linked=service.social_ids,
        social_lists=_BothParties(service.social_ids, network, seed).social_lists,
    )


@dataclass(frozen=True)
class _BothParties:
    social_ids: Mapping[int, str]
    network: NetworkFiles
    seed: int

    def social_lists(self, known: TrainingData, users: Sequence[int]) -> dict[int, list[int]]:
        blinding, links, source = settings.PPSR_BLINDING, self.network.links, Random(self.seed)
        panel = freeze_panel(
            known.opinions, self.social_ids, blinding.largest_preference, settings.PPSR_EPOCH
        )
        accounts = np.array([links.get(social_id, -1) for social_id in panel.social_ids])
        lists = {}
        for user in users if panel.candidates else ():
            if (target := links.get(self.social_ids.get(user, ""))) is not None:
                similarities = self.network.graph.similarities(target)[accounts]
                weights = weigh(similarities, (accounts >= 0) & (accounts != target), source)
                played = exchange_in_the_clear(weights, panel.preferences, blinding, source)
                lists[user] = [panel.candidates[column] for column in played.best]
        return lists
