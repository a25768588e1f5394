"""Each member as a study holds it: its files, the users held out, and its lists for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from django.conf import settings

from ppsr.clustering.views import ClusteringConfig
from ppsr.federation.codes import CODE, Codes, Keys, positions
from ppsr.federation.data import CodedData, Item, MemberData
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import Catalogue
from ppsr.federation.terms import FederationError, Terms
from ppsr.feedback import Taste
from ppsr.ranking.config import TrainingConfig
from ppsr.ranking.context import LENGTHS
from ppsr.ranking.data import TrainingData
from ppsr.ranking.questions import HeldOut, Question
from ppsr.ranking.sources.base import Fitting
from ppsr.ranking.training import Validation
from ppsr_tools.study.evaluation.experiment import newcomers
from ppsr_tools.study.evaluation.metrics import Lists, Method, by_scores, served
from ppsr_tools.study.folders import read_service
from ppsr_tools.study.subjects import from_files

ALONE, FUSED = "Alone", "Fused"


def study_keys(member: str, seed: int) -> Keys:
    """Nothing leaves a study, so its keys need only be repeatable."""
    return Keys(f"{seed}".encode(), f"{seed} {member}".encode())


@dataclass(frozen=True)
class Service:
    """One member's files. In both forms, a user's or an item's key is its position."""

    member: MemberData
    training: TrainingData


@dataclass(frozen=True)
class Participant:
    name: str
    known: TrainingData
    own: CodedData
    # Of the items, in the catalogue's order.
    codes: Codes
    asked: HeldOut

    @classmethod
    def of(
        cls, name: str, service: Service, terms: Terms, keys: Keys, seed: int, most_users: int
    ) -> Self:
        opinions = service.training.opinions
        new = newcomers(np.unique(opinions.users), seed)
        known = service.training.without(new.tolist())
        asked = HeldOut.of(new[:most_users], opinions, seed)
        return cls(
            name,
            known,
            CodedData.of(replace(service.member, opinions=known.opinions), terms, keys),
            np.array([keys.item(item.id, item.shared_id) for item in service.member.items], CODE),
            replace(asked, features=dict(enumerate(service.member.features))),
        )

    def catalogue(self, model: PooledModel) -> Catalogue:
        places = positions(model.items, self.codes)
        return Catalogue(model, self.name, self.own.terms, self.own.keys, places)

    def questions(self, likes: int) -> list[Question]:
        return list(self.asked.questions(self.known.items, likes))


# By the number of likes known, and then by method.
Results = Mapping[int, Mapping[str, Lists]]


def compare(member: Participant, pooled: PooledModel, config: TrainingConfig) -> Results:
    """The blend as `train` weighs it without the federation and with it, and each pooled source."""
    catalogue = member.catalogue(pooled)
    further = catalogue.sources()
    validation = Validation.fit(member.known, config.seed, by_users=True)
    fitting = Fitting(ClusteringConfig(seed=config.seed))
    methods: dict[str, Method] = {}
    for name, sources in ((ALONE, {}), (FUSED, further)):
        model = validation.final_model(validation.weigh({}, sources).rankers, fitting)
        methods[name] = served(model, sources)
    methods |= {source: by_itself(catalogue, source) for source in further}
    return {
        likes: {name: Lists.of(method, questions) for name, method in methods.items()}
        for likes in LENGTHS
        if (questions := member.questions(likes))
    }


def by_itself(
    catalogue: Catalogue, source: str, told: Callable[[Taste], Taste] = lambda taste: taste
) -> Method:
    return by_scores(lambda taste: catalogue.scores(source, told(taste)))


def diversity_and_discovery(
    member: Participant, result: Results, method: str, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's two measures, for each list that follows another as a user's likes become known.

    Diversity is the share of the list that the one before lacked. Discovery is the share that no
    earlier list had and that the user goes on to like.
    """
    shown: dict[int, list[np.ndarray]] = {}
    diversity, discovery = [], []
    for likes, by_method in result.items():
        lists = by_method[method]
        for row, question in enumerate(member.questions(likes)):
            items, earlier = lists.items[row, :n], shown.setdefault(question.user, [])
            if earlier:
                diversity.append(np.count_nonzero(~np.isin(items, earlier[-1])) / n)
                discovery.append((lists.hits[row, :n] & ~np.isin(items, earlier)).sum() / n)
            earlier.append(items)
    return np.array(diversity), np.array(discovery)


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
    member = MemberData(files.user_ids, files.features, items, training.opinions, files.facts)
    return Service(replace(member, catalogue_relations=settings.PPSR_CATALOGUE_RELATIONS), training)
