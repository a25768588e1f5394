"""An invented service whose items fall into genres, and whose users each keep to one."""

import numpy as np

from ppsr.clustering.views import ItemContent
from ppsr.feedback import Opinions
from ppsr.ranking.data import TrainingData
from ppsr.vocabulary import Vocabulary

GENRES = 4


def content(genre, rng):
    """Items and users belong to the genre that is their key's remainder."""
    words = [f"g{genre}w{word}" for word in rng.choice(12, 5)] + [f"any{rng.integers(8)}"]
    return ItemContent(" ".join(words), tags=[f"g{genre}t{tag}" for tag in rng.choice(5, 2)])


def liking(pairs):
    users, items = np.unique(np.array(pairs, np.int64).reshape(-1, 2), axis=0).T
    return Opinions(users, items, np.ones(len(users)), np.ones(len(users)))


def service(users=120, items=200, likes=12, *, loyal=True, seed=0):
    """Unless they are `loyal`, users like what is popular, whatever its genre."""
    rng = np.random.default_rng(seed)
    keys = np.arange(items)
    pairs = []
    for user in range(users):
        odds = (keys % GENRES == user % GENRES) / (8 + keys) if loyal else 1 / (1 + keys)
        chosen = rng.choice(items, likes, replace=False, p=odds / odds.sum())
        pairs += [(user, item) for item in chosen]
    contents = [content(item % GENRES, rng) for item in keys]
    return TrainingData(Vocabulary(keys), contents, liking(pairs))
