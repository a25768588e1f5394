"""The addresses of other parties, of pages and of clients."""

import ipaddress
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.http import HttpRequest


def secure_url(text: str) -> str:
    """The address without a trailing slash, if what is sent there stays private on the way."""
    url = text.strip().rstrip("/")
    URLValidator(["https", "http"], message="Give an address such as https://example.org.")(url)
    address = urlsplit(url)
    if address.scheme != "https" and not is_loopback(address.hostname or ""):
        raise ValidationError("Use https. Plain http is allowed only on loopback.")
    return url


def origin_of(text: str) -> str:
    """As a browser spells the origin of the site at that address."""
    try:
        address = urlsplit(secure_url(text))
        host, port = (address.hostname or "").encode("idna").decode(), address.port
    except ValidationError as error:
        raise ValidationError(f"{text.strip()!r} is no origin. {error.message}") from None
    except ValueError:
        raise ValidationError(f"{text.strip()!r} has a bad host or port.") from None
    origin = f"{address.scheme}://" + (f"[{host}]" if ":" in host else host)
    if port not in (None, {"https": 443, "http": 80}[address.scheme]):
        origin += f":{port}"
    if address.path or address.query or address.fragment or address.username:
        raise ValidationError(f"An origin is a whole site, with no path. Give {origin}")
    return origin


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def network_of(request: HttpRequest, ipv6_bits: int = 64) -> str:
    """The client's address. One IPv6 customer has a whole /64 at least.

    Each proxy adds the address that called it to X-Forwarded-For. Any before those may be invented.
    """
    own = str(request.META.get("REMOTE_ADDR"))
    forwarded = request.headers.get("X-Forwarded-For") if settings.SECURE_PROXY_SSL_HEADER else None
    by_proxies = (forwarded or own).split(",")[-settings.PPSR_PROXIES :]
    try:
        address = ipaddress.ip_address(by_proxies[0].strip())
    except ValueError:
        return own
    if address.version == 4:
        return str(address)
    network = ipaddress.IPv6Network((int(address), ipv6_bits), strict=False)
    return str(address.ipv4_mapped or network)
