"""Which provider this recommender talks to."""

import ipaddress
import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction

from recommender.models import Exchange, Provider


def current() -> Provider | None:
    return Provider.objects.first()


@transaction.atomic
def pair(*, url: str, credential: str) -> Provider:
    provider = Provider(pk=1, url=url.strip().rstrip("/"), credential=credential.strip())
    provider.clean_fields()
    address = urlsplit(provider.url)
    if address.scheme != "https" and not (
        address.scheme == "http" and _is_loopback(address.hostname)
    ):
        raise ValidationError({"url": "Use https. Plain http is allowed only on loopback."})
    if not re.fullmatch(r"[!-~]+", provider.credential):
        raise ValidationError({"credential": "This is not what `add-partner` printed."})
    provider.save()
    # Whatever the last pairing was refused may succeed under this one.
    Exchange.objects.exclude(refusal="").delete()
    return provider


@transaction.atomic
def unpair() -> None:
    """Forgets the provider, and every list that came from it."""
    Provider.objects.all().delete()
    Exchange.objects.all().delete()


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
