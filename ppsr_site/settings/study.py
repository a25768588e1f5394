"""`evaluate` and `audit`: the recommender's settings, with the provider's code loaded too."""

from ppsr.similarity.config import SimilarityConfig
from ppsr_site.settings.environment import config_from
from ppsr_site.settings.recommender import *  # noqa: F403
from ppsr_site.settings.recommender import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "osn_provider", "ppsr_tools.study"]

PPSR_SIMILARITY = config_from("PPSR_SIMILARITY", SimilarityConfig)
