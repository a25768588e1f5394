"""How long social lists live while the pairing is broken, and no withdrawal can reach them.

They serve for one more day. Then they are set aside, unused, until the pairing is mended or their
own end comes. If the provider has revoked this recommender, they are deleted instead.
"""

from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from recommender.exchange.models import Exchange, Provider

GRACE = timedelta(days=1)
# The provider's code for a credential that it has revoked, or does not know.
REVOKED = "authentication_failed"

IS_SET_ASIDE = Q(expires_at__lte=Now(), allowed_until__gt=Now())
IS_OVER = Q(expires_at__lte=Now()) & ~Q(allowed_until__gt=Now())


def stored() -> QuerySet[Exchange]:
    """The lists that serve, and those that would again once the pairing is mended."""
    return Exchange.objects.filter(items__isnull=False).exclude(IS_OVER)


def cut_short() -> None:
    """Call this whenever the notices are refused."""
    end = Now() + GRACE
    longer = Exchange.objects.filter(items__isnull=False, expires_at__gt=end)
    longer.update(allowed_until=F("expires_at"), expires_at=end)


def restore() -> None:
    """Call this only once every withdrawal has been heard."""
    shortened = Exchange.objects.filter(allowed_until__isnull=False)
    shortened.update(expires_at=F("allowed_until"), allowed_until=None)


def prune() -> None:
    """Deletes the lists, refusals and attempts whose time is up."""
    is_revoked = Provider.objects.filter(refusal=REVOKED).exists()
    Exchange.objects.filter(IS_OVER | IS_SET_ASIDE if is_revoked else IS_OVER).delete()
