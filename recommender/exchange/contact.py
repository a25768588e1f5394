"""How every job reaches the provider: notices first, and one way of handling its absence."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db.models.functions import Now

from ppsr.exchange.terms import ExchangeError
from ppsr_party.calls import Refused, Unavailable
from recommender.exchange import notices
from recommender.exchange.client import Busy, ProviderClient
from recommender.models import Exchange, Provider
from workers.jobs import JobFailed, RetryLater

# How long social lists outlive a credential that the provider refuses.
UNHEARD = timedelta(days=1)


@contextmanager
def calling(subject: int | None = None) -> Iterator[ProviderClient]:
    """Raises RetryLater if the provider is away, and Refused if it refuses or talks nonsense.

    The notices check the pinned fingerprint before any id is sent, and keep anyone who has left out
    of what follows.
    """
    if (provider := Provider.objects.first()) is None:
        raise JobFailed("No provider is paired.")
    client = ProviderClient(provider, subject)
    try:
        notices.swap(client)
        yield client
        _note_trouble(provider, "")
    except Unavailable as reason:
        _note_trouble(provider, str(reason))
        raise RetryLater(reason) from None
    except Busy as reason:
        _note_trouble(provider, "")
        raise RetryLater(reason) from None
    except Refused:
        _note_trouble(provider, "")
        raise
    except ExchangeError as error:
        raise Refused("bad_reply", str(error)) from None


def keep_in_touch() -> None:
    """Erasures and withdrawals cross within a minute, also while no exchange runs."""
    notices.note_unlinked()
    try:
        with calling():
            pass
    except Refused as refusal:
        Provider.objects.update(trouble=str(refusal))
        # No withdrawal can reach these lists any more.
        Exchange.objects.filter(expires_at__gt=Now() + UNHEARD).update(expires_at=Now() + UNHEARD)
    except (JobFailed, RetryLater):
        pass


def _note_trouble(provider: Provider, trouble: str) -> None:
    if provider.trouble != trouble:
        provider.trouble = trouble
        Provider.objects.filter(pk=provider.pk).update(trouble=trouble)
