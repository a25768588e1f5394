"""Most tests start from the same first epoch, whose rows take half a second to prove and verify."""

import uuid
from contextlib import contextmanager
from functools import cache
from itertools import count
from types import SimpleNamespace

import pytest

from ppsr.exchange import row_proofs

_proved = {}
_verified = cache(row_proofs.verify_rows)


def _prove_rows(key, statement, start, rows):
    question = (statement, start, tuple(map(tuple, rows)))
    if question not in _proved:
        _proved[question] = row_proofs.prove_rows(key, statement, start, rows)
    return _proved[question]


def _verify_rows(statement, start, rows):
    _verified(statement, start, tuple(row._replace(f=tuple(row.f)) for row in rows))


@contextmanager
def reusing_proofs():
    """Within it, the same rows under the same key are proved and verified only once in a run."""
    # A proof is bound to its epoch's reference, so those repeat too.
    references = (uuid.UUID(int=number, version=4) for number in count())
    repeating = SimpleNamespace(uuid4=lambda: next(references))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recommender.exchange.epochs.uuid", repeating)
        patch.setattr("recommender.exchange.upload.prove_rows", _prove_rows)
        patch.setattr("osn_provider.exchange.uploads.verify_rows", _verify_rows)
        yield
