"""Which provider this recommender talks to."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction
from django.template.defaultfilters import pluralize
from django.utils import timezone

from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.api.addresses import secure_url
from ppsr_party.calls import Refused, Unavailable
from ppsr_party.privacy import audit_log
from recommender.exchange import client, epochs, lifetimes
from recommender.exchange.client import SECRET_LABEL, Busy, ProviderClient
from recommender.exchange.models import Exchange, Provider

_CREDENTIAL = re.compile(r"([\w-]{1,100}):([0-9a-f]{64})", re.ASCII)


def current() -> Provider | None:
    return Provider.objects.first()


@dataclass(frozen=True)
class State:
    """What would happen to an exchange now. The notices, which cross every minute, keep it true."""

    name: str
    headline: str = ""
    # Empty if nothing is wrong.
    advice: str = ""
    needs_credential: bool = False


_ASK = "Ask the provider's operator"
_NOTICED = "This side notices within a minute."
_SET_ASIDE = "Stored social lists serve for a day, and then wait unused until you have."
_REFUSED = {
    lifetimes.REVOKED: State(
        "credential refused",
        "The provider refuses this recommender's credential.",
        f"It was revoked. {_ASK} for a new one, and pair again. "
        "Stored social lists are deleted a day after the first refusal.",
        needs_credential=True,
    ),
    "credential_renewed": State(
        "credential refused",
        "The provider refuses this recommender's credential.",
        f"It was renewed. {_ASK} for the new one, and pair again. {_SET_ASIDE}",
        needs_credential=True,
    ),
    "agreement_expired": State(
        "agreement ended",
        "The agreement with the provider has ended.",
        f"{_ASK} to extend it. {_NOTICED}",
    ),
    "partner_quota": State(
        "quota spent",
        "The provider's quota for this recommender is spent, or it has paused it.",
        f"{_ASK} to raise the quota, or wait until older exchanges no longer count. {_NOTICED}",
    ),
}


def state_of(provider: Provider) -> State:
    if known := _REFUSED.get(provider.refusal):
        return known
    if provider.refusal:
        advice = (
            f"{provider.trouble} {_ASK} whether its identity or its version has changed, "
            f"and pair again. {_SET_ASIDE}"
        )
        return State("not trusted", "The pairing is broken.", advice, needs_credential=True)
    if provider.trouble:
        advice = f"{provider.trouble} Exchanges go on by themselves when it is back."
        return State("unreachable", "The provider does not answer.", advice)
    return State("paired")


class Lists(StrEnum):
    """The operator's word on the stored lists, for a credential that may be another partner's."""

    KEEP = "keep"
    DELETE = "delete"


class Undecided(Exception):
    """Nothing was saved, because the operator must first choose what becomes of the lists."""

    def __init__(self, question: str, choices: list[Lists]) -> None:
        super().__init__(question)
        self.choices = choices


def pair(*, url: str, credential: str, lists: str = "", check: bool = True) -> Provider:
    """`credential` is what the provider's `add-partner` printed, which ends in its fingerprint.

    With `check`, nothing is saved unless the provider answers, accepts it and has that fingerprint.
    Raises Undecided if stored lists are at stake, and `lists` does not settle it.
    """
    if (parts := _CREDENTIAL.fullmatch(credential.strip())) is None:
        raise ValidationError({"credential": "This is not a credential that a provider issued."})
    before, sealed = current(), sealing.seal(parts[1].encode(), SECRET_LABEL)
    provider = Provider(url=_address(url), fingerprint=parts[2], sealed_secret=sealed)
    if check:
        provider.partner, provider.refusal = _try_out(provider)
    is_same = before is not None and (
        credential_of(before) == parts[0] or _is_same_partner(before, provider, lists)
    )
    fields = ("url", "fingerprint", "sealed_secret", "partner", "trouble", "refusal")
    with transaction.atomic():
        pairing = {name: getattr(provider, name) for name in fields}
        provider, _ = Provider._base_manager.update_or_create(pk=1, defaults=pairing)
        audit_log.record(
            "paired",
            counterpart=provider.url,
            fingerprint=provider.fingerprint,
            same_partner=is_same,
        )
        if is_same:
            # Whatever the last credential was refused may succeed under this one.
            Exchange.objects.exclude(refusal="").delete()
            epochs.try_again(refused_before=timezone.now())
        else:
            Exchange.objects.all().delete()
            epochs.start_over()
    if check:
        client.catch_up()
    return provider


def _is_same_partner(before: Provider, after: Provider, lists: str) -> bool:
    """Another partner's credential would not hear of the withdrawals that end these lists."""
    numbers = {before.partner, after.partner}
    may_be_same = len(numbers - {None}) <= 1
    if may_be_same and None not in numbers and before.fingerprint == after.fingerprint:
        return True
    choices = [Lists.KEEP, Lists.DELETE] if may_be_same else [Lists.DELETE]
    count = lifetimes.stored().count()
    if lists in choices or not count:
        return may_be_same and lists == Lists.KEEP
    stored = f"{count:,} stored social list{pluralize(count)}"
    if may_be_same:
        question = (
            "This may be another provider, or the same one under a new identity. "
            f"Keep the {stored} only if its operator confirms that this is the same partnership."
        )
    else:
        question = (
            f"This is another partner's credential. Pairing with it deletes the {stored}, "
            "and fetching one again spends some of that person's budget."
        )
    raise Undecided(question, choices)


def credential_of(provider: Provider) -> str:
    secret = sealing.unseal(provider.sealed_secret, SECRET_LABEL).decode()
    return f"{secret}:{provider.fingerprint}"


@transaction.atomic
def unpair() -> None:
    """Forgets the provider, and every list that came from it. This side's limits stay."""
    for provider in Provider.objects.all():
        audit_log.record("unpaired", counterpart=provider.url)
    Provider.objects.update(url="", fingerprint="", sealed_secret=sealing.seal(b"", SECRET_LABEL))
    Exchange.objects.all().delete()


def _address(text: str) -> str:
    try:
        url = secure_url(text)
    except ValidationError as error:
        raise ValidationError({"url": error.messages}) from None
    address = urlsplit(url)
    if address.username or address.query or address.fragment or len(url) > 500:
        raise ValidationError({"url": "Give the address alone, such as https://social.example."})
    return url


def _try_out(provider: Provider) -> tuple[int, str]:
    """Which of the provider's partners the credential belongs to, and what it would be refused."""
    try:
        reply = ProviderClient(provider).notify(is_trial=True)
        return reply.partner, reply.refusing
    except (Unavailable, Busy) as reason:
        raise ValidationError({"url": str(reason)}) from None
    except (Refused, ExchangeError) as reason:
        raise ValidationError({"credential": str(reason)}) from None
