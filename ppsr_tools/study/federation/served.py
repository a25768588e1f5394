"""The round that a member serves, made again as if its held-out likes had never existed."""

from dataclasses import replace
from random import Random

import numpy as np

from federation.member import results
from federation.member.context import Context, read_data
from federation.member.models import Draw, Entry, Membership
from ppsr.federation import extraction, privacy
from ppsr.federation.codes import CODE, positions
from ppsr.federation.data import CodedData
from ppsr.federation.graph import fuse
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import Catalogue
from ppsr.federation.support import limit_to_support
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Cohort
from ppsr.ledger.statements import Fusion, Violation
from ppsr.ranking.data import TrainingData
from ppsr.ranking.sources.further import Further
from ppsr_party.calls import Refused, Unavailable
from ppsr_tools.study.evaluation.report import EvaluationError
from recommender.models import Item


def sources_knowing(known: TrainingData, seed: int) -> Further:
    """The federation's sources, with this member's cohorts drawn anew from `known` alone.

    The new draws have a real round's noise, and never leave this process. There are no sources if
    the served round is from before the upgrade.
    """
    if (result := results.read()) is None:
        return {}
    context = Context(Membership.current())
    fusion = Entry.objects.get(kind="fusion", round=result.round).statement
    assert isinstance(fusion, Fusion)
    if any(map(context.is_outdated, fusion.uploads.values())):
        return {}
    try:
        uploads = {name: context.download(digest) for name, digest in fusion.uploads.items()}
    except (Unavailable, Refused, Violation, FederationError) as error:
        raise EvaluationError(f"The members' uploads are needed from the hub. {error}") from None

    own = CodedData.of(read_data(result.terms, known.opinions), result.terms, result.keys)
    counted = dict(Draw.objects.values_list("cohort_id", "user_digests"))
    noise = privacy.exact_noise(Random(seed))

    def redrawn(cohort: Cohort) -> Cohort:
        if cohort.id.hex() not in counted:
            return cohort
        if digests := counted[cohort.id.hex()]:
            users = np.flatnonzero(np.isin(own.user_digests, np.frombuffer(digests, CODE)))
        else:
            # Whom it counted is no longer known, so as many others stand in for them.
            users = np.random.default_rng(seed).permutation(own.users)[: cohort.users]
        return extraction.draw_cohort(own.only(users), cohort.mu, noise)

    uploads = {name: replace(u, cohorts=[*map(redrawn, u.cohorts)]) for name, u in uploads.items()}
    graph = fuse(uploads)
    # Imported here, because it loads jax.
    from ppsr.federation.mukgcn.training import train

    model = limit_to_support(PooledModel.build(graph, train(graph)), uploads)
    names = {pk: ids for pk, *ids in Item.objects.values_list("pk", "external_id", "shared_id")}
    codes = [result.keys.item(*names.get(pk, ("", ""))) for pk in known.items.pks.tolist()]
    places = positions(model.items, np.array(codes, CODE))
    return Catalogue(model, result.member, result.terms, result.keys, places).sources()
