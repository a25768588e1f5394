"""The words of each account's posts, for the TF-IDF vectors of equation 12."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ppsr.arrays import Floats, Integers, Positions
from ppsr.text import words
from ppsr.vocabulary import Vocabulary

# A word that only one account uses matches nobody, and would dilute that account's keywords.
FEWEST_USERS = 2


def term_frequencies(
    posts: Iterable[tuple[int, str]], accounts: int
) -> tuple[csr_array, Vocabulary]:
    """A row of word weights for each account, and the columns by the words' hashes.

    Posts may come in any order, and their text is not kept. The hashes hold only in this process.
    """
    vocabulary: dict[str, int] = {}
    rows, columns = array("i"), array("i")
    for author, text in posts:
        for word in _keywords(text):
            rows.append(author)
            columns.append(vocabulary.setdefault(word, len(vocabulary)))
    counts = csr_array((np.ones(len(rows)), (rows, columns)), shape=(accounts, len(vocabulary)))
    is_shared = np.bincount(counts.indices, minlength=len(vocabulary)) >= FEWEST_USERS
    # In the order of first use, a post that does not count could change how a sum is rounded.
    alphabetical = sorted(word for word, column in vocabulary.items() if is_shared[column])
    counts = counts[:, [vocabulary[word] for word in alphabetical]]
    counts.sort_indices()
    counts.data = _weights(counts.data)
    return counts, Vocabulary.in_order(_hashes(alphabetical))


def term_row(texts: Iterable[str], columns: Vocabulary) -> tuple[Positions, Floats]:
    """The columns and weights of one more account's words. Those without a column are left out."""
    counts = Counter(word for text in texts for word in _keywords(text))
    positions = columns.positions(_hashes(counts))
    is_known = positions >= 0
    return positions[is_known], _weights(np.fromiter(counts.values(), float)[is_known])


def inverse_frequencies(users: Integers, accounts: int) -> Floats:
    """Each word's smoothed IDF, given how many of the accounts use it. 0 if too few do."""
    return np.where(users >= FEWEST_USERS, 1 + np.log((1 + accounts) / (1 + users)), 0)


def _keywords(text: str) -> Iterator[str]:
    return filterfalse(ENGLISH_STOP_WORDS.__contains__, words(text))


def _weights(counts: Floats) -> Floats:
    """A word that an account used n times weighs 1 + ln n."""
    return np.asarray(1 + np.log(counts))


def _hashes(keywords: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keywords), np.int64)
