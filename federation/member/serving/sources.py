"""The federation's sources in the blend, with the path in the graph as each item's reason."""

from functools import partial

from federation.member import results
from federation.member.serving import served
from ppsr.federation.catalogue import Catalogue
from ppsr.federation.scoring import POOLED, SOURCES, Path
from ppsr.federation.terms import describe
from ppsr.feedback import Taste
from ppsr.vocabulary import Vocabulary
from recommender.sources import Extension, Loaded, Offer, Reason


def _load(items: Vocabulary) -> Loaded | None:
    if (catalogue := served.catalogue(items)) is None:
        return None
    return Loaded(
        catalogue.sources(),
        lambda source, taste, item: _reason(catalogue.path(source, taste, item)),
        partial(_elsewhere, catalogue),
    )


def _elsewhere(catalogue: Catalogue, taste: Taste, n: int) -> list[Offer]:
    return [
        Offer(member, label.id, label.shared_id, label.title, score, POOLED, _reason(path))
        for member, label, score, path in catalogue.elsewhere(taste, n)
    ]


def _reason(path: Path) -> Reason:
    if path.liked is not None:
        return Reason("Liked by people whose taste is like yours", path.liked)
    if path.feature:
        return Reason(f"Liked by people {describe(path.feature)}")
    return Reason("Popular across the federation")


EXTENSION = Extension(SOURCES, results.TOPIC, _load)
