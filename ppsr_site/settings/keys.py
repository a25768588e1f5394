"""Only what `create-key` needs, so that it starts in a fraction of the time."""

from ppsr_site.settings.environment import env, read_files

read_files(env.str("PPSR_PARTY", default="recommender"))

from ppsr_site.settings.base import DATABASES, DEFAULT_AUTO_FIELD, PPSR_PARTY, USE_I18N  # noqa: E402, F401

INSTALLED_APPS = ["ppsr_party.api"]
