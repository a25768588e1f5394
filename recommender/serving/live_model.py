"""The live model as each process holds it, kept in step with the catalogue."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from django.conf import settings
from django.db.models import BigIntegerField, Expression
from django.db.models.expressions import RawSQL
from numpy.typing import NDArray

from ppsr.arrays import Integers, Mask
from ppsr.feedback import interpret
from ppsr.ranking import storage
from ppsr.ranking.model import Further, Model
from ppsr.ranking.time_fitting import dated
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from ppsr_party.records.models import Revision
from ppsr_party.records.revisions import read_array
from recommender import sources
from recommender.models import Feedback, Item, ModelVersion
from recommender.selectors import read_comments, read_contents, read_events
from recommender.serving import tallies
from recommender.serving.visitors import fetch
from recommender.tables import CATALOGUE, LIVE_MODEL, PEOPLE


@dataclass(frozen=True, eq=False)
class LiveModel:
    # None before the first training, when the model is only popularity.
    version: int | None
    model: Model
    items: Vocabulary
    visible: Mask
    revision: Counter[str]
    extensions: Sequence[sources.Loaded] = ()
    further: Further = field(default_factory=dict)
    # The model's popularity has counted the feedback up to this row, and may count on at this time.
    last_feedback_pk: int = 0
    count_after: float = 0.0
    # For `column`, by its key: the catalogue's revision and the values. The last used is last.
    columns: dict[Hashable, tuple[int, NDArray[Any]]] = field(default_factory=dict)

    def column(self, key: Hashable, value: Callable[[], Expression], dtype: type) -> NDArray[Any]:
        """An expression's value for each item. It is kept, and read again where items change."""
        revision, values = self.columns.get(key, (-1, np.zeros(0, dtype)))
        if revision != self.revision[CATALOGUE]:
            rows = Item.objects.filter(revision__gt=min(revision, self.revision[CATALOGUE]))
            found = read_array(rows.values_list("pk", value()), [("pk", "i8"), ("value", dtype)])
            values = np.pad(values[: len(self.items)], (0, max(len(self.items) - len(values), 0)))
            positions = self.items.positions(found["pk"])
            values[positions[positions >= 0]] = found["value"][positions >= 0]
        self.columns.pop(key, None)
        self.columns[key] = self.revision[CATALOGUE], values
        for stale in list(self.columns)[:-KEPT_COLUMNS]:
            self.columns.pop(stale, None)
        return values

    def codes(self, sql: str, *parameters: str) -> Integers:
        """For each item, a number that stands for this text expression's value, or 0 if empty."""
        code = f"COALESCE(hashtextextended(NULLIF({sql}, ''), 0) & {2**62 - 1}, 0)"
        key, revision = ("codes", sql, parameters), self.revision[CATALOGUE]
        kept = self.columns.get(key)
        if kept is None or kept[0] != revision:
            hashes = self.column(
                (sql, parameters), lambda: RawSQL(code, parameters, BigIntegerField()), int
            )
            # Small numbers, because numpy can then look them up in a table.
            small = np.unique(np.append(0, hashes), return_inverse=True)[1][1:].astype(np.int32)
            self.columns[key] = kept = revision, small
        return kept[1]

    def groups(self) -> Integers | None:
        """The codes of the items' `group_id`, unless no item has one."""
        return codes if (codes := self.codes("group_id")).any() else None


# Counting new feedback costs a pass over the catalogue. So a large one waits between two counts: a
# second for every this many items.
ITEMS_PER_SECOND = 10_000
KEPT_COLUMNS = 128
MOST_NEW_ROWS = 20_000
# More new rows than this without timestamps are an import, and say nothing of what sells now.
LARGEST_BATCH_OF_NEWS = 1000
_REVISIONS = f"SELECT topic, number FROM {Revision._meta.db_table}"

_lock = threading.Lock()
_kept: LiveModel | None = None


def current() -> LiveModel:
    """Costs one small query, unless the model or the catalogue has changed."""
    global _kept
    revision, kept = Counter(dict(fetch(_REVISIONS))), _kept
    if kept is None or _is_behind(kept, revision):
        with _lock:
            if _kept is None or _is_behind(_kept, revision):
                _kept = _refreshed(_kept)
            kept = _kept
    if not len(kept.model.rated):
        # No feedback has been trained on, so popularity is counted as it comes.
        popularity = tallies.over(None).totals(kept.items, revision[PEOPLE])
        return replace(kept, model=replace(kept.model, popularity=popularity))
    is_due = kept.revision[PEOPLE] != revision[PEOPLE] and time.monotonic() >= kept.count_after
    if kept.model.timing and is_due:
        with _lock:
            if _kept is kept:
                _kept = _with_new_feedback(kept, revision[PEOPLE])
            return _kept or kept
    return kept


def without_deleted(live: LiveModel) -> LiveModel:
    """Deleting an item leaves no row to find it by, so a list that misses one calls this."""
    global _kept
    mended = replace(live, visible=_visible(live.items))
    with _lock:
        if _kept and _kept.visible is live.visible:
            _kept = replace(_kept, visible=mended.visible)
    return mended


def _is_behind(live: LiveModel, revision: Counter[str]) -> bool:
    topics = (LIVE_MODEL, CATALOGUE, *sources.registered)
    return any(live.revision[topic] != revision[topic] for topic in topics)


def _refreshed(live: LiveModel | None) -> LiveModel:
    with revisions.snapshot() as revision:
        if (
            live is None
            or live.version is None
            or live.revision[LIVE_MODEL] != revision[LIVE_MODEL]
        ):
            version = ModelVersion.objects.filter(is_live=True).first()
            live = _trained(version) if version else _untrained(revision)
        live = _with_changes(live)
        loaded = sources.load(live.items, revision)
        # The feedback's revision moves on only when the feedback is counted.
        revision[PEOPLE] = live.revision[PEOPLE]
        return replace(live, revision=revision, extensions=loaded, further=sources.merged(loaded))


def _trained(version: ModelVersion) -> LiveModel:
    model, items = storage.from_bytes(version.arrays)
    revision = Counter({CATALOGUE: version.catalogue_revision, PEOPLE: version.feedback_revision})
    live = LiveModel(version.pk, model, items, _visible(items), revision)
    return replace(live, last_feedback_pk=version.last_feedback_id)


def _untrained(revision: Counter[str]) -> LiveModel:
    items = Vocabulary.of(read_array(Item.objects.values_list("pk", flat=True), np.int64))
    return LiveModel(None, Model(np.zeros(len(items))), items, _visible(items), revision)


def _with_changes(live: LiveModel) -> LiveModel:
    """Places the items that are new or edited, and notes which are hidden or shown again."""
    changed = Item.objects.filter(revision__gt=live.revision[CATALOGUE])
    newer, contents = read_contents(changed, read_comments(changed))
    items = live.items.extended(newer.pks)
    model = live.model.with_items(items.positions(newer.pks), contents) if contents else live.model
    flags = read_array(changed.values_list("pk", "hidden"), [("item", "i8"), ("hidden", "?")])
    visible = np.pad(live.visible, (0, len(items) - len(live.items)))
    visible[items.positions(flags["item"])] = ~flags["hidden"]
    return replace(live, model=model, items=items, visible=visible)


def _with_new_feedback(live: LiveModel, revision: int) -> LiveModel:
    """With the latest rows counted in the model's popularity. Changes wait for a training."""
    assert live.model.timing
    newer = Feedback.objects.filter(pk__gt=live.last_feedback_pk).order_by("-pk")
    pks = list(newer.values_list("pk", flat=True)[:MOST_NEW_ROWS]) or [0]
    events = read_events(newer.filter(pk__range=(pks[-1], pks[0])))
    events["item"] = live.items.positions(events["item"])
    _, actions = interpret(events[events["item"] >= 0], settings.PPSR_FEEDBACK)
    actions = dated(actions) if len(actions) > LARGEST_BATCH_OF_NEWS else actions
    return replace(
        live,
        model=replace(live.model, timing=live.model.timing.with_actions(actions)),
        revision=Counter({**live.revision, PEOPLE: revision}),
        last_feedback_pk=max(pks[0], live.last_feedback_pk),
        count_after=time.monotonic() + len(live.items) // ITEMS_PER_SECOND,
    )


def _visible(items: Vocabulary) -> Mask:
    shown = Item.objects.filter(hidden=False).values_list("pk", flat=True)
    return items.mask(read_array(shown, np.int64))
