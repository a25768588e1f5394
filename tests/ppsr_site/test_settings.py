"""Settings that must stop a start, with a hint."""

import os
import runpy
from unittest import mock

import pytest
from django.core.exceptions import ImproperlyConfigured

from ppsr_site.settings import base

GOOD = {
    "PPSR_SECRET_KEY": "0123456789abcdef" * 4,
    "PPSR_KEY_SECRET": "fedcba9876543210" * 4,
    "DATABASE_URL": "postgresql://127.0.0.1/unused",
    "REDIS_URL": "redis://127.0.0.1/0",
}


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("PPSR_SECRET_KEY", "", "is not set.*openssl rand"),
        ("PPSR_KEY_SECRET", "", "is not set.*openssl rand"),
        ("PPSR_SECRET_KEY", "changeme", "too easy to guess.*openssl rand"),
        ("PPSR_KEY_SECRET", "a" * 64, "too easy to guess"),
        ("PPSR_KEY_BITS", "1024", "from 2048 to 4096"),
        ("PPSR_KEY_BITS", "2050", "multiple of 16"),
        ("DATABASE_URL", "sqlite:///db", "postgresql://"),
        ("REDIS_URL", "localhost:6379", "redis://"),
        ("PPSR_LOG_LEVEL", "loud", "DEBUG, INFO"),
    ],
)
def test_a_bad_setting_is_named(name, value, hint):
    with (
        mock.patch.dict(os.environ, GOOD | {name: value}),
        pytest.raises(ImproperlyConfigured, match=f"{name} .*{hint}"),
    ):
        runpy.run_path(base.__file__)
