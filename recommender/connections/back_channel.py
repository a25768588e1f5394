"""Calling the provider while a shop's request waits, and putting its refusals to the shop."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ppsr.exchange.terms import ExchangeError
from ppsr_party import threads
from ppsr_party.api.problems import Problem
from ppsr_party.calls import Refused, Unavailable
from recommender.exchange.client import Busy, ProviderClient
from recommender.exchange.models import Provider

# For all the calls of one request.
DEADLINE_SECONDS = 5
# So many of a process's threads may wait for the provider. The others stay free for writes.
_waiting = threading.BoundedSemaphore(4)

# The provider's refusals that a shop is given under the same code, with their statuses.
_PASSED_ON = {
    "bad_code": 400,
    "unregistered_return_to": 400,
    "no_sign_in": 422,
    "no_consent_page": 422,
    "agreement_expired": 422,
    "too_many_attempts": 429,
}


def thread_to_wait_in() -> AbstractContextManager[None]:
    """Refuses the request if a slow provider is holding up too many already."""
    busy = Problem(503, "provider_unavailable", "Too many requests are waiting for the provider.")
    return threads.one_of(_waiting, seconds=0.25, otherwise=busy)


@contextmanager
def calling() -> Iterator[ProviderClient]:
    """Whatever goes wrong with the provider is raised as a Problem."""
    provider = Provider.objects.first()
    if provider is None:
        detail = "This recommender is not paired with a social network. Run `ppsr pair`."
        raise Problem(422, "not_paired", detail)
    try:
        yield ProviderClient(provider, seconds=DEADLINE_SECONDS)
    except (Unavailable, Busy) as reason:
        raise Problem(503, "provider_unavailable", str(reason)) from None
    except Refused as refusal:
        raise _problem_for(refusal) from None
    except ExchangeError as error:
        raise _broken_pairing(error) from None


def _problem_for(refusal: Refused) -> Problem:
    if refusal.code in _PASSED_ON:
        return Problem(_PASSED_ON[refusal.code], refusal.code, str(refusal))
    if refusal.code == "not_found":
        detail = "The provider's version of PPSR cannot connect accounts. Ask for an upgrade."
        return Problem(422, "provider_too_old", detail)
    return _broken_pairing(refusal)


def _broken_pairing(cause: Exception) -> Problem:
    return Problem(422, "pairing_broken", f"{cause} The console says how to mend the pairing.")
