"""Reads one party's settings from the environment and from its files in the home."""

import inspect
from enum import StrEnum
from typing import Any, TypeVar

import environ
from django.core.exceptions import ImproperlyConfigured

from ppsr.exchange.terms import MAX_KEY_BITS, MIN_KEY_BITS
from ppsr_party.home import party_env_files

Config = TypeVar("Config")
Number = TypeVar("Number", int, float)
Option = TypeVar("Option", bound=StrEnum)

env = environ.Env()


def read_files(party: str) -> None:
    for path in party_env_files(party):
        env.read_env(path, overwrite=True)


def required(name: str, hint: str) -> str:
    if value := env.str(name, default=""):
        return str(value)
    raise ImproperlyConfigured(f"{name} is not set. Run `ppsr up`, or set it to {hint}.")


def secret(name: str) -> str:
    hint = "what `openssl rand -hex 32` prints"
    value = required(name, hint)
    # Django's own bar for a secret key.
    if len(value) < 50 or len(set(value)) < 5:
        raise ImproperlyConfigured(f"{name} is too easy to guess. Set it to {hint}.")
    return value


def url(name: str, *schemes: str) -> str:
    hint = f"a URL that starts with {schemes[0]}://"
    value = required(name, hint)
    if value.partition("://")[0] not in schemes:
        raise ImproperlyConfigured(f"{name} must be {hint}.")
    return value


def number(name: str, default: Number) -> Number:
    """A setting of its default's type. django-environ would read the float `1e-3` as `1-3`."""
    text = env.str(name, default="")
    try:
        return type(default)(text) if text else default
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be a number such as {default}.") from None


def key_bits(name: str) -> int:
    bits = number(name, MIN_KEY_BITS)
    if bits % 16 or not MIN_KEY_BITS <= bits <= MAX_KEY_BITS:
        raise ImproperlyConfigured(
            f"{name} must be a multiple of 16 from {MIN_KEY_BITS} to {MAX_KEY_BITS}."
        )
    return bits


def log_level(name: str) -> str:
    level = env.str(name, default="").upper() or "INFO"
    if level not in ("DEBUG", "INFO", "WARNING", "ERROR"):
        raise ImproperlyConfigured(f"{name} must be DEBUG, INFO, WARNING or ERROR.")
    return level


def choice(name: str, options: type[Option]) -> Option | None:
    text = env.str(name, default="")
    try:
        return options(text) if text else None
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be empty, {' or '.join(options)}.") from None


def checked(config: type[Config], **values: Any) -> Config:
    try:
        return config(**values)
    except ValueError as error:
        raise ImproperlyConfigured(f"A setting is out of range: {error}") from None


def config_from(prefix: str, config: type[Config]) -> Config:
    """A dataclass of numbers, where the field `steps` is the setting `<prefix>_STEPS`."""
    defaults = {name: each.default for name, each in inspect.signature(config).parameters.items()}
    values = {name: number(f"{prefix}_{name.upper()}", each) for name, each in defaults.items()}
    return checked(config, **values)
