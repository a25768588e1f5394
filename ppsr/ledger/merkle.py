"""Merkle trees and their proofs, as in section 2.1 of RFC 9162. `leaves` are leaf hashes."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from ppsr.ledger.statements import Violation


def leaf_hash(data: bytes) -> bytes:
    """Section 2.1.1: the hash of one leaf."""
    return sha256(b"\x00" + data).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def grown(peaks: Sequence[bytes], size: int, leaf: bytes) -> list[bytes]:
    """Adds a leaf to a tree that is known only by the roots of its largest complete subtrees."""
    peaks = [*peaks, leaf]
    while size & 1:
        peaks[-2:] = [_node_hash(*peaks[-2:])]
        size >>= 1
    return peaks


def root_of_peaks(peaks: Sequence[bytes]) -> bytes:
    """The tree's root, from the roots of its largest complete subtrees."""
    if len(peaks) <= 1:
        return peaks[0] if peaks else sha256().digest()
    return _node_hash(peaks[0], root_of_peaks(peaks[1:]))


def root(leaves: Sequence[bytes]) -> bytes:
    """Section 2.1.1."""
    if len(leaves) <= 1:
        return root_of_peaks(leaves)
    split = _split(len(leaves))
    return _node_hash(root(leaves[:split]), root(leaves[split:]))


def inclusion_proof(leaves: Sequence[bytes], index: int) -> list[bytes]:
    """Section 2.1.3.1."""
    if len(leaves) == 1:
        return []
    split = _split(len(leaves))
    if index < split:
        return [*inclusion_proof(leaves[:split], index), root(leaves[split:])]
    return [*inclusion_proof(leaves[split:], index - split), root(leaves[:split])]


def consistency_proof(
    leaves: Sequence[bytes], old_size: int, old_root_is_known: bool = True
) -> list[bytes]:
    """Section 2.1.4.1. Every tree extends the empty one, with nothing to prove."""
    if old_size in (0, len(leaves)):
        return [] if old_root_is_known else [root(leaves)]
    split = _split(len(leaves))
    if old_size <= split:
        proof = consistency_proof(leaves[:split], old_size, old_root_is_known)
        return [*proof, root(leaves[split:])]
    return [*consistency_proof(leaves[split:], old_size - split, False), root(leaves[:split])]


def verify_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], tree_root: bytes
) -> None:
    """Section 2.1.3.2."""
    sides = list(_siblings_on_left(index, size - 1)) if 0 <= index < size else None
    if sides is not None and len(sides) == len(proof):
        node = leaf
        for is_left, sibling in zip(sides, proof, strict=True):
            node = _node_hash(sibling, node) if is_left else _node_hash(node, sibling)
        if node == tree_root:
            return
    raise Violation(f"The proof does not put entry {index} in the head of {size} entries.")


def verify_consistency(
    old_size: int, old_root: bytes, size: int, tree_root: bytes, proof: Sequence[bytes]
) -> None:
    """Section 2.1.4.2."""
    if old_size == 0 or (old_size, old_root) == (size, tree_root):
        return
    if old_size < size:
        # The path starts at the old tree's last complete subtree, which may be all of it.
        height = (old_size & -old_size).bit_length() - 1
        path = [old_root, *proof] if old_size == 1 << height else list(proof)
        sides = list(_siblings_on_left((old_size - 1) >> height, (size - 1) >> height))
        if len(path) == len(sides) + 1:
            old = new = path[0]
            for is_left, sibling in zip(sides, path[1:], strict=True):
                old = _node_hash(sibling, old) if is_left else old
                new = _node_hash(sibling, new) if is_left else _node_hash(new, sibling)
            if (old, new) == (old_root, tree_root):
                return
    raise Violation(f"The head of {size} entries does not extend the one of {old_size}.")


def _split(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << (size - 1).bit_length() - 1


def _siblings_on_left(node: int, last: int) -> Iterator[bool]:
    """For each sibling from a node up to the root, its side. A level's last node may have none."""
    while last:
        if node & 1 or node < last:
            yield bool(node & 1)
        node, last = node >> 1, last >> 1
