"""Growing a ledger by one entry, and checking its heads. The hub and the members run the same."""

from collections.abc import Iterable, Mapping

from ppsr.ledger import merkle, rules, rulings, signing, statements
from ppsr.ledger.state import State, Status, is_quorum
from ppsr.ledger.statements import HUB, Entry, Genesis, Record, Violation


def begin(genesis: Genesis) -> State:
    """The state before the first entry, which must be that genesis."""
    return State(signing.digest(signing.canonical(genesis)), genesis)


def leaf_of(entry: Entry) -> bytes:
    """The entry's leaf hash in the Merkle tree."""
    return merkle.leaf_hash(signing.canonical(entry))


def extend(state: State, entry: Entry) -> None:
    """Changes `state` in place. After a `Violation`, throw it away."""
    if entry.index != state.size:
        raise Violation(f"It is missing, and entry {entry.index} is in its place.")
    _check_author(state, entry)
    _apply(state, entry)
    state.peaks = merkle.grown(state.peaks, state.size, leaf_of(entry))
    state.size += 1


def follow(state: State, record: Record) -> None:
    """`extend` for a reader: the hub must have signed the new head. An error names the entry."""
    index = state.size
    try:
        extend(state, record.entry)
        if HUB not in record.signatures:
            raise Violation("The hub has not signed its head.")
        check_signatures(state, record.signatures)
    except Violation as error:
        raise Violation(f"Entry {index}: {error}") from None


def replay(records: Iterable[Record]) -> State:
    """The state that these records lead to, with every rule and signature checked."""
    state = None
    for record in records:
        if state is None:
            genesis = record.entry.claim.statement
            if not isinstance(genesis, Genesis):
                raise Violation("Entry 0: It is missing, or is not the genesis.")
            state = begin(genesis)
        follow(state, record)
    if state is None:
        raise Violation("Entry 0: It is missing.")
    return state


def check_signatures(state: State, signatures: Mapping[str, str]) -> None:
    """Raises a `Violation` unless each signature is on the head of this state."""
    head = state.head
    for name, signature in signatures.items():
        if not signing.is_signed(head, signature, _key_of(state, name)):
            raise Violation(f"The head that {name} signed is of another history.")


def is_cosigned(state: State, signers: Iterable[str]) -> bool:
    """Whether the signers are more than two thirds of the active members."""
    return is_quorum(set(signers).intersection(state.active), state.active)


def _key_of(state: State, name: str) -> str:
    if name == HUB:
        return state.genesis.hub_key
    if name not in state.active:
        raise Violation(f"{name} is not an active member.")
    return state.members[name].signing_key


def _check_author(state: State, entry: Entry) -> None:
    claim = entry.claim
    if claim.federation != state.federation:
        raise Violation("It belongs to another federation.")
    if not isinstance(claim.statement, statements.Join):
        key = _key_of(state, claim.author)
    elif claim.author in state.invites:
        key = state.invites[claim.author].key
    else:
        raise Violation(f"There is no open invitation for {claim.author}.")
    if not signing.is_signed(claim, entry.signature, key):
        raise Violation(f"The signature is not {claim.author}'s.")
    if member := state.members.get(claim.author):
        if not member.last_entry < claim.seen <= entry.index:
            raise Violation(f"It is a replay, or was signed before {claim.author}'s last entry.")
        member.last_entry = entry.index


def _apply(state: State, entry: Entry) -> None:
    author, statement = entry.claim.author, entry.claim.statement
    if state.size == 0:
        if (author, statement) != (HUB, state.genesis):
            raise Violation("It is not this federation's genesis.")
    elif author == HUB and not isinstance(statement, statements.MemberStatement):
        rulings.apply(state, statement)
    elif state.due_rulings:
        raise Violation("The hub's rulings on the last phase come first.")
    elif isinstance(statement, statements.Invite):
        rules.invite(state, entry, statement)
    elif author == HUB:
        raise Violation("Only a member can say that.")
    elif isinstance(statement, statements.Join):
        rules.join(state, entry, statement)
    elif isinstance(statement, statements.Leave):
        rules.remove(state, author, Status.LEFT)
    elif isinstance(statement, statements.Expel):
        rules.vote_to_expel(state, entry, statement)
    elif isinstance(statement, statements.Share):
        rules.share(state, author, statement)
    elif isinstance(statement, statements.Dispute):
        rules.dispute(state, author, statement)
    elif isinstance(statement, statements.RoundStatement):
        rules.take_part(state, author, statement)
    else:
        raise Violation("Only the hub can say that.")
