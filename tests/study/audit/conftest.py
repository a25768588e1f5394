import numpy as np
import pytest

from ppsr.feedback import Opinions
from ppsr.similarity.config import SimilarityConfig
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr_tools.study.audit.simulation import Parties

COMMON_ITEMS = 256


def invent(users, communities):
    """Friends mostly share a community, and so a taste. Each user also has an item to themself."""
    rng = np.random.default_rng(0)
    community = np.arange(users) % communities
    popularity = 0.1 * np.arange(1, COMMON_ITEMS + 1) ** -0.05
    taste = rng.gamma(3, 1 / 3, (communities, COMMON_ITEMS))
    likes = rng.random((users, COMMON_ITEMS)) < popularity * taste[community]
    likers, items = np.nonzero(np.hstack([likes, np.eye(users, dtype=bool)]))
    closeness = np.where(community == community[:, None], 4 * communities, 0.5) / users
    follows = np.argwhere(rng.random((users, users)) < closeness)
    nothing = np.empty((0, 2), dtype=int)
    data = SocialData(users, np.vstack([follows, follows[:, ::-1]]), [], nothing, nothing, nothing)
    return Parties(
        Opinions(likers, items, np.ones(len(items)), np.ones(len(items))),
        {user: f"s{user}" for user in range(users)},
        SocialGraph(data, SimilarityConfig()),
        {f"s{user}": user for user in range(users)},
    )


@pytest.fixture(scope="session")
def town():
    return invent(users=2000, communities=6)


@pytest.fixture(scope="session")
def village():
    return invent(users=60, communities=3)


@pytest.fixture(scope="session")
def suburb():
    return invent(users=200, communities=3)
