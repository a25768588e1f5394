"""How PostgreSQL and Redis are reached. TLS is verified unless the operator says otherwise."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import certifi
import environ
from django.core.exceptions import ImproperlyConfigured

from ppsr_party.api.addresses import is_loopback


def trusted_authorities() -> str:
    """The file that httpx takes too, for the calls to other parties."""
    path = os.environ.get("SSL_CERT_FILE") or certifi.where()
    if not Path(path).is_file():
        raise ImproperlyConfigured(f"SSL_CERT_FILE names {path}, which is not a file.")
    return path


def database(url: str) -> dict[str, Any]:
    """libpq on its own accepts any certificate, and falls back to no TLS at all."""
    config: dict[str, Any] = environ.Env.db_url_config(url)
    options, authorities = config.setdefault("OPTIONS", {}), trusted_authorities()
    hosts = options.get("hostaddr") or options.get("host") or config["HOST"]
    hosts = hosts or os.environ.get("PGHOST", "")
    if "PGSSLMODE" not in os.environ and not all(map(_is_on_this_machine, hosts.split(","))):
        options.setdefault("sslmode", "verify-full")
    if "," in hosts:
        options.setdefault("target_session_attrs", "read-write")
    has_own = "PGSSLROOTCERT" in os.environ or os.access(
        Path.home() / ".postgresql/root.crt", os.R_OK
    )
    if options.get("sslmode") == "verify-full" and not has_own:
        options.setdefault("sslrootcert", authorities)
    return config


def _is_on_this_machine(host: str) -> bool:
    is_socket = not host or host.startswith(("/", "@"))
    # The Compose files' own server is on a network that only their containers share.
    is_bundled = host == "postgres" and "bundled" in os.environ.get("COMPOSE_PROFILES", "")
    return is_socket or is_bundled or is_loopback(host.strip("[]"))


def redis_url(url: str) -> str:
    """Celery on its own accepts any certificate."""
    if not url.startswith("rediss://"):
        return url
    options = dict(parse_qsl(urlsplit(url).query))
    if options.setdefault("ssl_cert_reqs", "required").lower() not in ("none", "cert_none"):
        options.setdefault("ssl_check_hostname", "true")
        options.setdefault("ssl_ca_certs", trusted_authorities())
    # Celery also reads `CERT_REQUIRED`, which redis-py does not.
    options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    return f"{url.partition('?')[0]}?{urlencode(options)}"


def broker_url(url: str) -> str:
    """Celery has its own spelling for a socket."""
    if not url.startswith("unix://"):
        return url
    address = urlsplit(url)
    options = dict(parse_qsl(address.query))
    login = f":{options['password']}@" if "password" in options else address.netloc
    return f"redis+socket://{login}{address.path}?virtual_host={options.get('db', 0)}"
