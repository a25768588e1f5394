"""Every party in one process, for the tests that need no real server, and for mypy."""

import os
from unittest import mock

# conftest.py fills in the real addresses. The developer's own home and settings are not read.
_environment = {name: value for name, value in os.environ.items() if not name.startswith("PPSR_")}
_environment |= {
    "PPSR_HOME": os.devnull,
    "PPSR_SECRET_KEY": "for tests " * 5,
    "PPSR_KEY_SECRET": "for tests " * 5,
    # No worker runs beside a test, so a training would wait for its exchanges in vain.
    "PPSR_TRAINING_EXCHANGES": "0",
    "PPSR_HTTPS": "false",
    "DATABASE_URL": "postgresql:////nonexistent/unset",
    "REDIS_URL": "unix:///nonexistent",
}
with mock.patch.dict(os.environ, _environment, clear=True):
    from ppsr_site.settings.hub import (  # noqa: F401
        PPSR_ABSENT_SECONDS,
        PPSR_PHASE_MINUTES,
        PPSR_ROUND_HOURS,
    )
    from ppsr_site.settings.provider import *  # noqa: F403
    from ppsr_site.settings.recommender import *  # noqa: F403
    from ppsr_site.settings.recommender import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "osn_provider", "federation.hub", "ppsr_tools.study"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Or each new test client would index every static file, which takes longer than most tests do.
WHITENOISE_AUTOREFRESH = True
