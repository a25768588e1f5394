"""The catalogue as sparse TF-IDF matrices, one for each view."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ppsr.clustering.content import COMMENTS, WHOLE_TERM_VIEWS, ItemContent
from ppsr.clustering.matrices import unit_rows, with_values
from ppsr.clustering.vocabulary import Vocabulary, inverse_frequency

AUDIENCE = "audience"
MAX_TERMS = 50_000


@dataclass(frozen=True, eq=False)
class View:
    """An items × terms matrix with rows of unit length, empty where an item lacks the view.

    The audience's columns are users, so it has no vocabulary.
    """

    matrix: csr_array
    vocabulary: Vocabulary | None = None


def build_views(contents: Sequence[ItemContent], audience: csr_array) -> dict[str, View]:
    """Every view that some item has, by name. `audience` is items × users, 1 for a like."""
    items = len(contents)
    if audience.shape[0] != items:
        raise ValueError(f"The audience has {audience.shape[0]} rows for {items} items")
    documents: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for item, content in enumerate(contents):
        for name, terms in content.terms().items():
            # One string for each distinct term, not for each use of it.
            documents[name][item] = list(map(sys.intern, terms))
    views = {}
    for name, by_item in sorted(documents.items()):
        vocabulary = _learn_vocabulary(name, by_item.values(), len(by_item))
        matrix = vocabulary.encode(by_item.get(item, ()) for item in range(items))
        views[name] = View(matrix, vocabulary)
    views[AUDIENCE] = View(_weigh_audience(audience))
    return {name: view for name, view in views.items() if view.matrix.nnz}


def _learn_vocabulary(view: str, documents: Iterable[list[str]], items: int) -> Vocabulary:
    counts = Counter(term for document in documents for term in set(document))
    ignored = () if view in WHOLE_TERM_VIEWS else ENGLISH_STOP_WORDS
    # Comments are users' own words: one used about a single item stays out of the model.
    fewest = 2 if view == COMMENTS else 1
    terms = [term for term, count in counts.items() if count >= fewest and term not in ignored]
    terms = sorted(terms, key=lambda term: (-counts[term], term))[:MAX_TERMS]
    return Vocabulary(terms, inverse_frequency(np.array([counts[term] for term in terms]), items))


def _weigh_audience(audience: csr_array) -> csr_array:
    """A user who likes many items says less about each, as a common word does."""
    likes = csr_array(audience > 0)
    counts = np.bincount(likes.indices, minlength=likes.shape[1])
    return unit_rows(with_values(likes, inverse_frequency(counts, likes.shape[0])[likes.indices]))
