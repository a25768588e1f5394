"""The words of each account's posts, for the TF-IDF vectors of equation 12."""

from array import array
from collections.abc import Iterable
from itertools import filterfalse

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ppsr.arrays import Floats, Integers
from ppsr.text import words

# A word that only one account uses matches nobody, and would dilute that account's keywords.
FEWEST_USERS = 2


def term_frequencies(posts: Iterable[tuple[int, str]], accounts: int) -> csr_array:
    """One row for each account, in which a word that it used n times weighs 1 + ln n.

    English stop words are left out. Posts may come in any order, and their text is not kept.
    """
    vocabulary: dict[str, int] = {}
    rows, columns = array("i"), array("i")
    for author, text in posts:
        for word in filterfalse(ENGLISH_STOP_WORDS.__contains__, words(text)):
            rows.append(author)
            columns.append(vocabulary.setdefault(word, len(vocabulary)))
    counts = csr_array((np.ones(len(rows)), (rows, columns)), shape=(accounts, len(vocabulary)))
    is_shared = np.bincount(counts.indices, minlength=len(vocabulary)) >= FEWEST_USERS
    # In the order of first use, a post that does not count could change how a sum is rounded.
    alphabetical = sorted(word for word, column in vocabulary.items() if is_shared[column])
    counts = counts[:, [vocabulary[word] for word in alphabetical]]
    counts.sort_indices()
    counts.data = 1 + np.log(counts.data)
    return counts


def inverse_frequencies(users: Integers, accounts: int) -> Floats:
    """Each word's smoothed IDF, given how many of the accounts use it. 0 if too few do."""
    return np.where(users >= FEWEST_USERS, 1 + np.log((1 + accounts) / (1 + users)), 0)
