"""pymerkle is the independent implementation of RFC 9162 that these compare with."""

import pymerkle
import pytest

from ppsr.ledger import merkle
from ppsr.ledger.statements import Violation

DATA = [b"entry %d" % number for number in range(35)]
LEAVES = [merkle.leaf_hash(data) for data in DATA]
THEIRS = pymerkle.InmemoryTree.init_from_entries(DATA, algorithm="sha256")
PAIRS = [(first, size) for size in range(1, len(DATA) + 1) for first in range(size)]


def damaged(proof):
    yield [*proof, LEAVES[0]]
    for place in range(len(proof)):
        yield proof[:place] + proof[place + 1 :]
        yield [*proof[:place], bytes(32), *proof[place + 1 :]]


def test_roots_match_theirs_whole_and_leaf_by_leaf():
    peaks = []
    for size, leaf in enumerate(LEAVES):
        assert merkle.root(LEAVES[:size]) == merkle.root_of_peaks(peaks) == THEIRS.get_root(size)
        peaks = merkle.grown(peaks, size, leaf)


def their_path(index, size):
    """Their proofs hold the leaf itself too."""
    return [node for node in THEIRS.prove_inclusion(index + 1, size).path if node != LEAVES[index]]


def test_inclusion_proofs_match_theirs_and_verify():
    for index, size in PAIRS:
        theirs = their_path(index, size)
        assert merkle.inclusion_proof(LEAVES[:size], index) == theirs
        merkle.verify_inclusion(LEAVES[index], index, size, theirs, THEIRS.get_root(size))


def test_consistency_proofs_are_made_of_their_nodes_and_verify():
    # pymerkle lays these proofs out in its own way. The RFC's is the old tree's last complete
    # subtree, unless that is all of it, and then the path from there up.
    for old, size in (pair for pair in PAIRS if pair[0]):
        width = old & -old
        last = pymerkle.InmemoryTree.init_from_entries(DATA[old - width : old]).get_root()
        theirs = [last] * (width < old) + their_path(old - 1, size)[width.bit_length() - 1 :]
        assert merkle.consistency_proof(LEAVES[:size], old) == theirs
        merkle.verify_consistency(old, THEIRS.get_root(old), size, THEIRS.get_root(size), theirs)


def test_a_damaged_or_misplaced_inclusion_proof_fails():
    for index, size in PAIRS[:120]:
        proof, root = merkle.inclusion_proof(LEAVES[:size], index), merkle.root(LEAVES[:size])
        for place, path in [(index + 1, proof), *((index, bad) for bad in damaged(proof))]:
            with pytest.raises(Violation):
                merkle.verify_inclusion(LEAVES[index], place, size, path, root)


def test_a_damaged_consistency_proof_or_another_past_fails():
    for old, size in (pair for pair in PAIRS[:120] if pair[0]):
        proof, root = merkle.consistency_proof(LEAVES[:size], old), merkle.root(LEAVES[:size])
        past, other = merkle.root(LEAVES[:old]), merkle.root(LEAVES[1 : old + 1])
        for old_root, path in [(other, proof), *((past, bad) for bad in damaged(proof))]:
            with pytest.raises(Violation):
                merkle.verify_consistency(old, old_root, size, root, path)


@pytest.mark.parametrize("size", [3, 4])
def test_a_shorter_or_different_tree_extends_nothing(size):
    with pytest.raises(Violation):
        merkle.verify_consistency(4, merkle.root(LEAVES[:4]), size, merkle.root(LEAVES[1:5]), [])
