"""The users that pages make for people who have not signed in.

A script can make many, so most guests of one address are *extras*. An extra gets personal lists,
but their feedback teaches nothing about others until they buy something or sign in. The id says
which kind a guest is, and so that survives an export.
"""

import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from recommender.models import Feedback, User

PREFIX = "ppsr-guest-"
EXTRA_PREFIX = f"{PREFIX}extra-"

_THEIR_FEEDBACK = Feedback.objects.filter(user=OuterRef("pk"))
# Only the shop's server can report a purchase.
_HAS_NOT_BOUGHT = ~Exists(_THEIR_FEEDBACK.filter(type="purchase"))
# The shop has no way to write to these.
IS_NAMELESS = Q(_HAS_NOT_BOUGHT, external_id__startswith=PREFIX)


def new_id(*, has_say: bool) -> str:
    return (PREFIX if has_say else EXTRA_PREFIX) + secrets.token_hex(16)


def without_say() -> QuerySet[User]:
    """The users whose feedback is left out of popularity and of every model."""
    return User.objects.filter(_HAS_NOT_BOUGHT, external_id__startswith=EXTRA_PREFIX)


def expired() -> QuerySet[User]:
    """The extras who have done nothing for as long as a token lasts. No model knows of them."""
    since = Now() - timedelta(days=settings.PPSR_BROWSER.guest_days)
    return without_say().filter(~Exists(_THEIR_FEEDBACK.filter(timestamp__gt=since)), social_id="")
