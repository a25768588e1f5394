"""Keeps the groups from one epoch to the next."""

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef

from ppsr.exchange.groups import FEWEST_USERS, NO_GROUPS, Groups
from ppsr.exchange.shares import Grouped, group
from ppsr.exchange.terms import Method
from ppsr.feedback import Opinions
from ppsr_party.records import queries
from recommender import feedback_types
from recommender.exchange.models import TasteGroup
from recommender.models import Feedback, User
from recommender.selectors import read_opinions

_USERS_READ_AT_ONCE = 200


@transaction.atomic
def update(opinions: Opinions) -> Grouped | None:
    """Brings the stored groups up to date with all users' opinions. None if there are too few."""
    queries.lock("groups")
    grouped = group(opinions, earlier=_read())
    groups = grouped.groups if grouped else NO_GROUPS
    rows = (
        TasteGroup(
            users=groups.users[members].tolist(),
            likes_when_placed=groups.likes_when_placed[members].tolist(),
        )
        for members in groups.members()
    )
    TasteGroup.objects.all().delete()
    TasteGroup.objects.bulk_create(rows, batch_size=5000)
    return grouped


def _read() -> Groups:
    stored = list(TasteGroup.objects.order_by("pk").values_list("users", "likes_when_placed"))
    if not stored:
        return NO_GROUPS
    users, likes_when_placed = zip(*stored, strict=True)
    numbers = np.repeat(np.arange(len(users)), [len(members) for members in users])
    return Groups(np.concatenate(users), numbers, np.concatenate(likes_when_placed))


def why_no_epoch() -> str:
    """A sentence for the operator, or nothing if an epoch can be formed."""
    if not Feedback.objects.without_impressions().exclude(user__social_id="").exists():
        return "No linked user has given feedback yet."
    if settings.PPSR_EXCHANGE_METHOD == Method.DIRECT or TasteGroup.objects.exists():
        return ""
    if (likers := _count_likers(enough=FEWEST_USERS)) < FEWEST_USERS:
        return (
            f"It takes {FEWEST_USERS} users who like something, linked or not, to hide each in a "
            f"group. So far there are {likers}. The provider also needs enough of them linked."
        )
    return ""


def _count_likers(enough: int) -> int:
    may_like = Feedback.objects.filter(user=OuterRef("pk"), type__in=feedback_types.that_can_like())
    users = User.objects.filter(Exists(may_like)).order_by("pk").values_list("pk", flat=True)
    likers, last = 0, 0
    while likers < enough:
        some = list(users.filter(pk__gt=last)[:_USERS_READ_AT_ONCE])
        if not some:
            break
        opinions = read_opinions(Feedback.objects.filter(user__in=some))
        likers, last = likers + len(np.unique(opinions.users[opinions.likings > 0])), some[-1]
    return likers
