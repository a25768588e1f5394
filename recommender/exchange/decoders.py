"""Fits each epoch's decoder to the stored sketches, and turns those into social lists again."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

import numpy as np
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from ppsr.arrays import Integers
from ppsr.exchange.decoder import Decoder, PanelLikes
from ppsr.exchange.sketches import noise_deviation
from ppsr.exchange.terms import SKETCH_LENGTH, Method
from ppsr.feedback import Opinions
from recommender.models import Epoch, Exchange, StoredDecoder
from workers.jobs import RetryLater

# Each takes a row of scores for every item that the decoder knows.
SKETCHES_AT_ONCE = 500


def of(epoch: Epoch) -> Decoder:
    stored = StoredDecoder.objects.filter(epoch=epoch).values_list("pk", flat=True).first()
    if decoder := stored and _load(stored):
        return decoder
    raise RetryLater("The epoch or its decoder has just been replaced.")


@lru_cache(maxsize=1)
def _load(pk: int) -> Decoder | None:
    arrays = StoredDecoder.objects.filter(pk=pk).values_list("arrays", flat=True).first()
    return Decoder.from_bytes(arrays) if arrays else None


def fit(epoch: Epoch, likes: PanelLikes) -> Decoder:
    """Stores a new decoder for the epoch. Every user with a sketch and a like is an example."""
    members = epoch.member_set.exclude(social_id="").values_list("social_id", "row")
    rows = dict(members.iterator())
    decoder = Decoder.from_rows(likes.items, _matrix(rows), likes.of(rows))
    stored = _sketches(epoch).values_list("social_id", "sketch", "mu").iterator()
    examples = {id_: (sketch, mu) for id_, sketch, mu in stored if likes.has_any(id_)}
    if examples:
        sketches = _matrix({id_: sketch for id_, (sketch, _) in examples.items()})
        variance = np.mean([float(noise_deviation(mu or 1)) ** 2 for _, mu in examples.values()])
        decoder = decoder.learn(sketches, likes.of(examples), float(variance))
    with transaction.atomic():
        if Epoch.objects.filter(pk=epoch.pk).select_for_update(no_key=True).exists():
            StoredDecoder.objects.filter(epoch=epoch).delete()
            StoredDecoder.objects.create(epoch=epoch, arrays=decoder.to_bytes())
    return decoder


def refit(opinions: Opinions, social_ids: Mapping[int, str]) -> None:
    """After a training's exchanges: new decoders, and a new list for every stored sketch."""
    if not (stored := list(Epoch.objects.filter(method=Method.STORED_ROWS).order_by("pk"))):
        return
    likes = PanelLikes.from_opinions(opinions, social_ids)
    # Two epochs mostly have the same axes, and then the newer one's decoder makes the lists.
    for epoch, decoder in {epoch.axes: (epoch, fit(epoch, likes)) for epoch in stored}.values():
        sketches = _sketches(epoch).values_list("pk", "social_id", "sketch").iterator()
        while batch := list(islice(sketches, SKETCHES_AT_ONCE)):
            pks, ids, values = zip(*batch, strict=True)
            lists = decoder.lists(np.array(values), own_likes=likes.of(ids)).tolist()
            with connection.cursor() as cursor:
                update = "UPDATE recommender_exchange SET items = %s WHERE id = %s"
                cursor.executemany(update, list(zip(lists, pks, strict=True)))


def _sketches(epoch: Epoch) -> QuerySet[Exchange]:
    """Those that can be read along the epoch's axes. An implausible one was stored empty."""
    current = Exchange.objects.filter(social_id=F("user__social_id"), expires_at__gt=Now())
    return current.filter(axes=epoch.axes, sketch__len=SKETCH_LENGTH)


def _matrix(vectors: Mapping[str, list[int] | None]) -> Integers:
    return np.array(list(vectors.values()), np.int64).reshape(-1, SKETCH_LENGTH)
