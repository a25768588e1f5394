"""The provider: a social network."""

from ppsr.similarity.config import SimilarityConfig
from ppsr_site.settings.console import unfold_settings
from ppsr_site.settings.environment import config_from, read_files

read_files("provider")

from ppsr_site.settings.base import *  # noqa: E402, F403
from ppsr_site.settings.base import INSTALLED_APPS, SPECTACULAR_SETTINGS  # noqa: E402

# Also in a worker, which the `ppsr` command does not start.
PPSR_PARTY = "provider"
INSTALLED_APPS = [*INSTALLED_APPS, "osn_provider"]
ROOT_URLCONF = "ppsr_site.urls.provider"
SPECTACULAR_SETTINGS = SPECTACULAR_SETTINGS | {"TITLE": "PPSR provider"}
UNFOLD = unfold_settings("Provider", hue=200, symbol="diversity_3")

SESSION_COOKIE_NAME = "provider_session"
CSRF_COOKIE_NAME = "provider_csrf"

PPSR_SIMILARITY = config_from("PPSR_SIMILARITY", SimilarityConfig)
