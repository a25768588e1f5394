"""Who has which variant, kept without their ids.

An assignment names its person by a digest of their id, under the experiment's sealed key. So a
visitor needs no user row to have one, and it is theirs still when feedback makes them a user.
"""

import hashlib
import secrets
from collections.abc import Collection

from django.db import transaction
from django.db.models import Func, QuerySet, TextField

from ppsr_party.api import sealing
from ppsr_party.privacy import removals
from recommender.models import Answer
from recommender.scenarios.models import Assignment, Experiment

_KEY_LABEL = "key of an experiment"
_DIGEST_BYTES = 16
# `digest` in SQL, for a row of recommender_user and the opened key.
DIGEST_OF_USER = f"substr(sha256(%(key)s || convert_to(external_id, 'UTF8')), 1, {_DIGEST_BYTES})"
# A visitor may be no user in a backup, so a restore finds their assignments by this name.
NAME = Func("person", template="encode(%(expressions)s, 'hex')", output_field=TextField())


def new_key() -> bytes:
    """A sealed key for a new experiment."""
    return sealing.seal(secrets.token_bytes(32), _KEY_LABEL)


def open_key(sealed_key: bytes | memoryview) -> bytes:
    """The key that an experiment's digests are made with."""
    return sealing.unseal(sealed_key, _KEY_LABEL)


def digest(sealed_key: bytes | memoryview, user_id: str) -> bytes:
    """What the experiment with that key calls the person."""
    return hashlib.sha256(open_key(sealed_key) + user_id.encode()).digest()[:_DIGEST_BYTES]


def held_by(user_ids: Collection[str]) -> QuerySet[Assignment]:
    """Their assignments in every experiment, whether or not they are stored users."""
    keys = dict(Experiment.objects.values_list("pk", "sealed_key"))
    digests = [digest(key, user_id) for key in keys.values() for user_id in user_ids]
    return Assignment.objects.filter(experiment__in=keys, person__in=digests)


@transaction.atomic
def erase(assigned: QuerySet[Assignment]) -> None:
    """Takes those people out of their experiments, with the answers that they were served there."""
    if names := dict(assigned.values_list("pk", NAME)):
        removals.note("assignment", zip(names.values()))
        Answer.objects.filter(assignment__in=list(names)).delete()
        Assignment.objects.filter(pk__in=list(names)).delete()


@transaction.atomic
def merge(from_id: str, into_id: str) -> None:
    """In each experiment, the second person keeps their variant, or else takes the first one's.

    Nothing here looks at which variants they have. That would favour the largest.
    """
    guests = held_by([from_id]).select_related("experiment").select_for_update(of=["self"])
    for guest in guests.order_by("pk"):
        entry = {name: getattr(guest, name) for name in ("assigned_at", "is_newcomer", "before")}
        kept, is_inherited = Assignment.objects.get_or_create(
            experiment=guest.experiment,
            person=digest(guest.experiment.sealed_key, into_id),
            defaults={"variant": guest.variant, **entry},
        )
        # The person has been in the experiment since the earlier of their two first lists.
        Assignment.objects.filter(pk=kept.pk, assigned_at__gt=guest.assigned_at).update(**entry)
        # The guest's lists may have been another variant's, so they earn this one no credit.
        Answer.objects.filter(assignment=guest).update(assignment=kept if is_inherited else None)
        removals.note("assignment", [[guest.person.hex()]], heir=[kept.person.hex()])
        guest.delete()
