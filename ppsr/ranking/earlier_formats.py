"""Reads the models of formats 1 and 2 as today's sources and rankers."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from ppsr.arrays import Floats, StoredArrays, part_of
from ppsr.item_models import unpack_table
from ppsr.ranking.context import NEXT_STEP, TIMED_KINDS, UNTIMED_KINDS
from ppsr.ranking.model import Model
from ppsr.ranking.ranker import Ranker, Signal
from ppsr.ranking.sources.base import FORMS, Source, part_of_blend
from ppsr.ranking.sources.cluster import AGAINST, CLUSTER, Cluster
from ppsr.ranking.sources.collaborative import COLLABORATIVE, Collaborative
from ppsr.ranking.sources.next import NEXT, Next
from ppsr.ranking.sources.popular import HALF_LIVES, POPULAR, Popular
from ppsr.ranking.sources.related import RELATED, Related
from ppsr.ranking.sources.repeat import REPEAT, Repeat
from ppsr.ranking.sources.social import SOCIAL, Social
from ppsr.ranking.sources.together import TOGETHER, Together
from ppsr.vocabulary import Vocabulary

# Today's name for each score that had weights. Any other was a further source's.
_SCORES = {
    SOCIAL: (SOCIAL, "place"),
    COLLABORATIVE: (COLLABORATIVE, "fit"),
    CLUSTER: (CLUSTER, "history"),
    "cluster.recent": (CLUSTER, "latest"),
    NEXT: (NEXT, "after, latest"),
    "next.any": (NEXT, "after, recent"),
    TOGETHER: (TOGETHER, "baskets, recent"),
    RELATED: (RELATED, "ease, interest"),
}


def read(arrays: StoredArrays) -> Model:
    factors, timing = part_of(arrays, "factors."), part_of(arrays, "timing.")
    size = len(arrays["items"])
    sources: list[Source] = [
        Social(),
        Cluster.from_arrays(part_of(arrays, "clusters.") | {"digests": arrays["digests"]}),
    ]
    if len(factors["items"]):
        items, regularisation = Vocabulary(factors["items"]), float(factors["regularisation"])
        sources.append(Collaborative(items, factors["vectors"], regularisation))
    if timing:
        sources += _timed_sources(arrays["popularity"], timing)
        rankers = {
            kind: _timed_ranker(sources, kind, timing) for kind in TIMED_KINDS if kind != NEXT_STEP
        }
    else:
        sources += [Popular(arrays["popularity"], np.zeros((0, size), np.float32))]
        sources += [Repeat().with_items(size, np.arange(size), [])]
        blend = part_of(arrays, "blend.")
        rankers = {kind: _untimed_ranker(blend, n) for n, kind in enumerate(UNTIMED_KINDS)}
    orders = unpack_table("orders", arrays) if arrays["format"] > 1 else csr_array((0, 0))
    return Model(sources, rankers, bool(timing), int(arrays.get("first_new", size)), orders)


def _timed_sources(overall: Floats, timing: StoredArrays) -> list[Source]:
    now, half_life = timing["clock"].tolist()
    return [
        Popular(overall, timing["popularity"][: len(HALF_LIVES)], now),
        Repeat(timing["repeats"][[0, 1, 0]], now),
        Related({"ease": unpack_table(RELATED, timing)}, now, half_life),
        Together({"baskets": unpack_table(TOGETHER, timing)}),
        Next({"after": unpack_table(NEXT, timing)}),
    ]


def _timed_ranker(sources: Sequence[Source], kind: str, timing: StoredArrays) -> Ranker:
    """A signal that is new since has no weight."""
    weights = {(each.name, signal): 0.0 for each in sources for signal in each.priors(kind)}
    weights[CLUSTER, "against"] = AGAINST
    for name, stored in part_of(timing, f"{kind}:").items():
        if name == POPULAR:
            # There were two more counts, by basket, with half-lives of 45 and 20 days.
            by_basket, by_first_basket = stored[4:]
            faded = stored[:4] + np.array(
                [0, by_first_basket / 2, by_first_basket / 2 + by_basket, 0]
            )
            signals = [(POPULAR, f"log over {days} days") for days in HALF_LIVES]
            weights |= zip(signals, faded, strict=True)
        elif name == REPEAT:
            weights |= zip([(REPEAT, each) for each in Repeat().priors(kind)], stored, strict=False)
        else:
            weights |= _of_forms(name, (0, *stored))
    return _ranker(weights)


def _untimed_ranker(blend: StoredArrays, length: int) -> Ranker:
    """There were two rows of weights, for users without a social list and for those with one."""
    alone, listed = ({name: rows[row, length] for name, rows in blend.items()} for row in (0, 1))
    # What brings the other sources of the second row to their size in the first.
    others = [1 - row[SOCIAL] - row[POPULAR] for row in (alone, listed)]
    scale = others[0] / others[1] if min(others) > 0.01 else 1
    weights = {
        (POPULAR, "share"): part_of_blend(alone[POPULAR])[0],
        (POPULAR, "share beside a social list"): part_of_blend(scale * listed[POPULAR])[0],
    }
    for name, share in (alone | {SOCIAL: scale * listed[SOCIAL]}).items():
        if name != POPULAR:
            weights |= _of_forms(name, part_of_blend(share))
    return _ranker(weights)


def _of_forms(name: str, forms: Sequence[float]) -> dict[Signal, float]:
    source, score = _SCORES.get(name, (name, "score"))
    return dict(zip([(source, f"{score}.{form}") for form in FORMS], forms, strict=True))


def _ranker(weights: Mapping[Signal, float]) -> Ranker:
    return Ranker({signal: np.array([weight], np.float32) for signal, weight in weights.items()})
