"""Which provider this recommender talks to."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from ppsr.exchange.terms import ExchangeError
from ppsr_party.api import sealing
from ppsr_party.api.addresses import secure_url
from ppsr_party.calls import Refused, Unavailable
from ppsr_party.privacy import audit_log
from recommender.exchange import epochs
from recommender.exchange.client import SECRET_LABEL, Busy, ProviderClient
from recommender.models import Exchange, Provider

_CREDENTIAL = re.compile(r"([\w-]{1,100}):([0-9a-f]{64})", re.ASCII)


def current() -> Provider | None:
    return Provider.objects.first()


def pair(*, url: str, credential: str, check: bool = True) -> Provider:
    """`credential` is what the provider's `add-partner` printed, which ends in its fingerprint.

    With `check`, nothing is saved unless the provider answers, accepts it and has that fingerprint.
    """
    if (parts := _CREDENTIAL.fullmatch(credential.strip())) is None:
        raise ValidationError({"credential": "This is not what `add-partner` printed."})
    before, sealed = current(), sealing.seal(parts[1].encode(), SECRET_LABEL)
    provider = Provider(url=_address(url), fingerprint=parts[2], sealed_secret=sealed)
    if check:
        provider.partner = _try_out(provider)
    # Another partner's credential would not hear of the withdrawals that the stored lists await.
    is_same = before is not None and (
        credential_of(before) == parts[0]
        or (check and (before.fingerprint, before.partner) == (parts[2], provider.partner))
    )
    fields = ("url", "fingerprint", "sealed_secret", "partner", "trouble")
    with transaction.atomic():
        pairing = {name: getattr(provider, name) for name in fields}
        provider, _ = Provider._base_manager.update_or_create(pk=1, defaults=pairing)
        audit_log.record("paired", counterpart=provider.url, fingerprint=provider.fingerprint)
        if is_same:
            # Whatever the last credential was refused may succeed under this one.
            Exchange.objects.exclude(refusal="").delete()
            epochs.try_again(refused_before=timezone.now())
        else:
            Exchange.objects.all().delete()
            epochs.start_over()
    return provider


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


def _try_out(provider: Provider) -> int:
    """Which of the provider's partners the credential belongs to."""
    try:
        return ProviderClient(provider).notify().partner
    except (Unavailable, Busy) as reason:
        raise ValidationError({"url": str(reason)}) from None
    except (Refused, ExchangeError) as reason:
        raise ValidationError({"credential": str(reason)}) from None
