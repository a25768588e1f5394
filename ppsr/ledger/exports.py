"""A ledger as a file, and its verification with nothing but the members' public keys.

A whole ledger is JSON Lines, a `Record` on each. One entry alone is an `Excerpt`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from ppsr.ledger import history, merkle, signing, statements
from ppsr.ledger.state import State, is_quorum
from ppsr.ledger.statements import HUB, Digest, Entry, Head, Record, Violation, decode


class Excerpt(statements.Strict, frozen=True):
    entry: Entry
    proof: list[Digest]
    head: Head
    signatures: statements.Signatures


def as_lines(records: Sequence[Record]) -> Iterator[bytes]:
    """Only the last line keeps the members' signatures, so a file that was cut short fails."""
    for record in records:
        kept = record.signatures if record is records[-1] else {HUB: record.signatures[HUB]}
        yield signing.canonical(msgspec.structs.replace(record, signatures=kept)) + b"\n"


def excerpt(records: Sequence[Record], index: int) -> Excerpt:
    """One entry, with its proof of inclusion in the last head and the signatures on that head."""
    leaves = [history.leaf_of(record.entry) for record in records]
    entry = records[index].entry
    head = Head(entry.claim.federation, len(leaves), merkle.root(leaves).hex())
    proof = [node.hex() for node in merkle.inclusion_proof(leaves, index)]
    return Excerpt(entry, proof, head, records[-1].signatures)


def public_keys(records: Sequence[Record]) -> dict[str, str]:
    """The active members' signing keys, by name."""
    state = history.replay(records)
    return {name: state.members[name].signing_key for name in state.active}


def verify_ledger(lines: Iterable[bytes], keys: Mapping[str, str]) -> State:
    """Replays every rule. More than two thirds must have signed the last head, with known keys."""
    records = [_record(index, line) for index, line in enumerate(filter(bytes.strip, lines))]
    state = history.replay(records)
    for name, key in keys.items():
        if name not in state.members or state.members[name].signing_key != key:
            raise Violation(f"No member {name} with the given key has joined this ledger.")
    if not history.is_cosigned(state, records[-1].signatures.keys() & keys.keys()):
        raise Violation(
            f"Entry {state.size - 1}: Too few of the given keys signed its head. "
            "The entries after it may have been dropped."
        )
    return state


def verify_excerpt(excerpt: Excerpt, keys: Mapping[str, str]) -> None:
    """Without the history, the given keys stand for the members."""
    head, entry = excerpt.head, excerpt.entry
    proof = [bytes.fromhex(node) for node in excerpt.proof]
    root = bytes.fromhex(head.root)
    merkle.verify_inclusion(history.leaf_of(entry), entry.index, head.size, proof, root)
    signers = [
        name
        for name, key in keys.items()
        if signing.is_signed(head, excerpt.signatures.get(name, ""), key)
    ]
    if not is_quorum(signers, keys):
        raise Violation("Too few of the given keys signed the head.")


def _record(index: int, line: bytes) -> Record:
    try:
        return decode(Record, line)
    except Violation as error:
        raise Violation(f"Entry {index}: {error}") from None
