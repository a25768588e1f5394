"""Each account's posts as one TF-IDF vector: the P of equation 12."""

from array import array
from collections.abc import Iterable
from itertools import filterfalse

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer

from ppsr.text import words


def keyword_vectors(posts: Iterable[tuple[int, str]], accounts: int) -> csr_array:
    """One row for each account, of unit length, or empty if the account has used no keyword.

    A keyword is a word that two or more accounts use, other than an English stop word. Used n
    times, it weighs 1 + ln n, times its smoothed inverse frequency among accounts. Posts may come
    in any order, and their text is not kept.
    """
    vocabulary: dict[str, int] = {}
    rows, columns = array("i"), array("i")
    for author, text in posts:
        for word in filterfalse(ENGLISH_STOP_WORDS.__contains__, words(text)):
            rows.append(author)
            columns.append(vocabulary.setdefault(word, len(vocabulary)))
    counts = csr_array((np.ones(len(rows)), (rows, columns)), shape=(accounts, len(vocabulary)))
    # A word that only one account uses matches nobody, and would dilute that account's keywords.
    counts = counts[:, np.bincount(counts.indices, minlength=len(vocabulary)) >= 2]
    if counts.nnz == 0:
        return counts
    return csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
