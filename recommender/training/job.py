"""The training job: reads the data, fits and validates a model, and makes it live."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import F, Max
from django.db.models.functions import Now

from ppsr.clustering.views import ClusteringConfig
from ppsr.ranking import storage
from ppsr.ranking.fitting import TrainingData, fit_sources
from ppsr.ranking.products import Products
from ppsr.ranking.storage import UnknownFormat
from ppsr.ranking.time_fitting import TimeValidation, fit_bought_together
from ppsr.ranking.validation import HeldOut, Precision, Validation, users_to_exchange
from ppsr_party.records import queries, revisions
from recommender import sources, stored_models
from recommender.exchange import decoders, freezing, social_lists
from recommender.exchange.models import TasteGroup
from recommender.models import Epoch, Exchange, Feedback, Item, ModelVersion, User
from recommender.selectors import read_contents, read_events, read_opinions
from recommender.serving.live_model import GROUP
from recommender.tables import CATALOGUE, LIVE_MODEL, PEOPLE
from workers.jobs import JobFailed, Lease

# How long to wait for a provider that is away, and for exchanges that are merely slow.
PATIENCE_SECONDS = 8
LONGEST_WAIT_SECONDS = 900


def train(lease: Lease, clusters: int | None = None, force: bool = False) -> None:
    def stage(name: str, start: float, end: float) -> Callable[[float], None]:
        lease.report(name, start)
        return lambda share: lease.report(name, start + share * (end - start))

    lease.report("Reading the data", 0)
    snapshot, config = take_snapshot(), settings.PPSR_TRAINING
    products = snapshot.products
    data = snapshot.data.by_product(products)
    if not (len(data.opinions.users) or any(content.terms() for content in data.contents)):
        raise JobFailed("There is nothing to train on: no feedback, and no item with any content.")
    if clusters and clusters > len(data.items):
        raise JobFailed(f"Cannot make {clusters} clusters from {len(data.items)} items.")

    validation = Validation.fit(data, config, stage("Validating", 0.05, 0.3))
    precision = Precision.measure(validation.folds, data.items, np.ones(len(data.items), bool))
    if not force:
        _refuse_if_worse(validation, precision, products)

    clustering = ClusteringConfig(clusters=clusters, seed=config.seed)
    model = fit_sources(data, clustering, stage("Clustering", 0.3, 0.5))
    assert model.clusters
    cluster_count = model.clusters.count
    model = replace(model, first_new=_first_new(data))

    model = replace(model, bought_together=fit_bought_together(data.actions, len(data.items)))
    lease.report("Validating in time", 0.5)
    in_time = TimeValidation.fit(data, config)
    users = (in_time or validation).users

    grouped = None
    if snapshot.social_ids or Epoch.objects.exists() or TasteGroup.objects.exists():
        grouped = freezing.freeze(snapshot.data.opinions, snapshot.social_ids)
    method = settings.PPSR_EXCHANGE_METHOD
    asked = users_to_exchange(data.opinions, snapshot.social_ids, config, method)
    warning = _run_exchanges(asked, stage("Running exchanges", 0.6, 0.8))
    if grouped:
        decoders.refit(grouped)
    progress = stage("Weighing the sources", 0.8, 1)
    social = stored_social_lists(users, products)
    further = products.sources(sources.further(products.items))
    features = dict(User.objects.filter(pk__in=users).values_list("pk", "features"))
    if in_time:
        timing, figures = in_time.weigh(social, features, further, progress)
        model = replace(model, timing=timing)
    else:
        blend, figures = validation.weigh(social, features, further)
        model = replace(model, blend=blend)

    try:
        arrays = storage.to_bytes(model, products.keys)
    except ValueError as error:
        raise JobFailed(f"{error} It was not published.") from None
    sizes = {
        "items": len(products.items),
        "users": len(np.unique(data.opinions.users)),
        "clusters": cluster_count,
    }
    summary = sizes | figures | {"standing": asdict(precision), "settings": asdict(config)}
    with lease.finishing() as result:
        version = ModelVersion.objects.create(summary=summary, **snapshot.revisions)
        stored_models.write(version, arrays)
        # The lock keeps an operator from pinning between the look and the change.
        queries.lock(LIVE_MODEL)
        pinned = ModelVersion.objects.filter(is_pinned=True).first()
        result["pinned"] = pinned and pinned.pk
        if pinned is None:
            make_live(version.pk)
        kept = ModelVersion.objects.order_by("-pk").values("pk")[: settings.PPSR_KEPT_MODELS]
        ModelVersion.objects.filter(is_live=False).exclude(pk__in=kept).delete()
        result |= sizes | {"version": version.pk, "warning": warning}


@transaction.atomic
def make_live(version_id: int, *, pin: bool = False) -> None:
    """Every web process serves this version from its next request. Also how to roll back."""
    queries.lock(LIVE_MODEL)
    revisions.advance(LIVE_MODEL)
    ModelVersion.objects.filter(is_live=True).update(is_live=False, is_pinned=False)
    if not ModelVersion.objects.filter(pk=version_id).update(is_live=True, is_pinned=pin):
        raise ModelVersion.DoesNotExist(f"There is no model {version_id}.")


@dataclass(frozen=True)
class Snapshot:
    """All the data that a training reads, as it was at one moment."""

    # Of items, each variant by itself.
    data: TrainingData
    products: Products
    # By the user's primary key, for linked users.
    social_ids: dict[int, str]
    # Which moment that was, in the columns of ModelVersion.
    revisions: dict[str, object]


def take_snapshot() -> Snapshot:
    with revisions.snapshot() as revision:
        items, contents = read_contents(Item.objects.all(), comments={})
        commented = Feedback.objects.without_impressions().exclude(comment="").order_by("pk")
        comments = list(commented.values_list("user", "item", "comment").iterator())
        events = read_events(Feedback.objects.all())
        groups = np.sort(GROUP.read(None), order="pk")["value"]
        return Snapshot(
            TrainingData.of(items, contents, events, settings.PPSR_FEEDBACK, comments),
            Products.of(items, groups),
            dict(User.objects.exclude(social_id="").values_list("pk", "social_id")),
            {"catalogue_revision": revision[CATALOGUE], "feedback_revision": revision[PEOPLE]}
            | {"catalogue_lanes": revisions.lanes(CATALOGUE)}
            | Feedback.objects.aggregate(last_feedback_id=Max("pk", default=0)),
        )


def _first_new(data: TrainingData) -> int:
    """An item that came in one file with the last rated one is no newer for standing after it."""
    last_rated = Item.objects.filter(pk=data.opinions.items.max(initial=0)).values("created_at")
    others = Item.objects.filter(created_at__lte=last_rated)
    last_old = others.aggregate(pk=Max("pk", default=0))["pk"]
    return int(np.searchsorted(data.items.pks, last_old, side="right"))


def _refuse_if_worse(validation: Validation, today: Precision, products: Products) -> None:
    """Keeps a model that is clearly worse from replacing the live one.

    The live model has seen today's held-out users, so the two cannot simply be compared on them.
    Instead the new one answers the questions on which the live one was validated, when those users
    were held out of it too.
    """
    live = ModelVersion.objects.filter(is_live=True).first()
    if live is None:
        return
    try:
        model, keys = stored_models.read(live)
    except UnknownFormat as error:
        raise JobFailed(str(error)) from None
    items = products.first_pks_in(keys)
    recorded = Precision(**live.summary["standing"])
    earlier = Feedback.objects.filter(user__in=validation.users, pk__lte=live.last_feedback_id)
    opinions, seed = products.opinions(read_opinions(earlier)), validation.config.seed
    trials = [
        (fold.model, HeldOut.of(np.array(list(fold.held_out.likes)), opinions, seed))
        for fold in validation.folds
    ]
    repeated = Precision.measure(trials, validation.items, validation.items.mask(items.pks))
    if not repeated.is_clearly_below(recorded):
        return
    # Tastes may have moved on, in which case the live model loses today despite its advantage.
    trials = [(model, fold.held_out) for fold in validation.folds]
    if Precision.measure(trials, items, np.ones(len(items), bool)).is_clearly_below(today):
        return
    raise JobFailed(
        f"The new model validates clearly worse than model {live.pk}, which stays live: "
        f"precision at 10 on held-out users fell from {recorded.precision:.3f} to "
        f"{repeated.precision:.3f}. Check the data that was loaded since, or publish it all the "
        "same: tick Force under Train now, or run `ppsr train --force`."
    )


def _run_exchanges(users: Collection[int], progress: Callable[[float], None]) -> str:
    """Runs those users' missing exchanges. Returns why some gave no list, or nothing."""
    if not users or not social_lists.provider_with_epoch():
        return ""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS

    def report(done: int, total: int) -> None:
        progress(done / (total or 1))
        if done < total and time.monotonic() > deadline:
            raise social_lists.Stalled("The training's exchanges are taking too long.")

    sample = User.objects.filter(pk__in=users)
    social_lists.request_sketches(sample)
    try:
        social_lists.run_missing(sample, patience=PATIENCE_SECONDS, progress=report)
    except social_lists.Stalled as reason:
        return str(reason)
    linked = Exchange.objects.filter(user__in=users).exclude(refusal="not_linked")
    return next(iter(social_lists.failures(linked)), "")


def stored_social_lists(users: Sequence[int], products: Products) -> dict[int, list[int]]:
    current = Exchange.objects.filter(social_id=F("user__social_id"), expires_at__gt=Now())
    lists = current.filter(user__in=users).values_list("user", "items")
    return {user: products.listed(items) for user, items in lists if items}
