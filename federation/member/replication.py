"""Calls to the hub, and this member's replica of the ledger. Nothing is believed unchecked."""

import time
from contextlib import suppress

import msgspec
from django.db import transaction

from federation import messages
from federation.member import keys, results
from federation.member.models import KeptFile, Membership
from ppsr.ledger import history, merkle, signing
from ppsr.ledger.signing import Identity
from ppsr.ledger.state import State, Status
from ppsr.ledger.statements import Claim, Fate, Join, MemberStatement, Text, Violation, decode
from ppsr_party.calls import Refused, Unavailable, call

LONGEST_SYNC_SECONDS = 30
LONGEST_DOWNLOAD_SECONDS = 600


class _Problem(msgspec.Struct):
    detail: Text


class HubClient:
    """Speaks for a member whose replica of the ledger is at `state`."""

    def __init__(self, membership: Membership, state: State) -> None:
        self.url, self.name, self.state = membership.url, membership.name, state
        self.identity = keys.identity_of(membership)

    def join(self, guest: Identity) -> None:
        statement = Join(self.identity.signing_key, self.identity.envelope_key)
        self._call("join", self._submission(statement, guest, b""))

    def submit(self, statement: MemberStatement, file: bytes = b"") -> None:
        if file:
            KeptFile.keep(file)
        self._call("entries", self._submission(statement, self.identity, file))

    def sync(self, *, serving: int, is_able: bool) -> messages.Update:
        signature = self.identity.sign(self.state.head)
        message = messages.Sync(
            version=1, size=self.state.size, signature=signature, serving=serving, is_able=is_able
        )
        return decode(messages.Update, self._call("sync", message, messages.Update.LIMIT))

    def give_back(self, copies: messages.Copies) -> None:
        """If the hub refuses them, it goes on showing that it lacks them."""
        with suppress(Refused):
            self._call("copies", copies)

    def file(self, digest: str, limit: int) -> bytes:
        content = self._call(f"files/{digest}", None, limit)
        if signing.digest(content) != digest:
            raise Violation(f"The hub's file {digest} is not the one in the ledger.")
        return content

    def _submission(
        self, statement: MemberStatement, signer: Identity, file: bytes
    ) -> messages.Submission:
        claim = Claim(self.state.federation, self.name, self.state.size, statement)
        return messages.Submission(version=1, claim=claim, signature=signer.sign(claim), file=file)

    def _call(
        self, route: str, message: messages.Message | None, limit: int = messages.Message.LIMIT
    ) -> bytes:
        credential = messages.Credential(self.state.federation, self.name, int(time.time()))
        status, body = call(
            "hub",
            "POST" if message else "GET",
            f"{self.url}/{messages.ROUTES}{route}",
            message.encode() if message else None,
            token=f"{self.name}.{credential.time}.{self.identity.sign(credential)}",
            limit=limit,
            seconds=LONGEST_SYNC_SECONDS if route == "sync" else LONGEST_DOWNLOAD_SECONDS,
            too_long=Violation,
        )
        if not 200 <= status < 300:
            raise _error(status, body)
        return body


def _error(status: int, body: bytes) -> Exception:
    """Only the hub's own word is a refusal. Any other error may be a proxy's, and pass."""
    try:
        detail = decode(_Problem, body).detail
    except Violation:
        detail = ""
    if status >= 500 or not detail:
        return Unavailable(f"The hub's address answered HTTP {status}.")
    return Refused("refused", f"The hub refused: {detail}")


def sync(*, is_able: bool = True) -> Membership:
    """Brings the replica up to the hub's head. After a `Violation`, it holds what came before."""
    offered_from = -1
    while True:
        membership = Membership.current()
        state = membership.state()
        hub = HubClient(membership, state)
        update = hub.sync(serving=results.served_round(), is_able=is_able)
        # A restored hub is given what it has lost. One that takes none of it is refused below.
        if offered_from < (start := update.head.size) < state.size:
            records = membership.records(start, start + messages.RECORDS_PER_PAGE)
            hub.give_back(messages.Copies(version=1, records=list(records)))
            offered_from = start
            continue
        for kept in KeptFile.objects.filter(digest__in=update.lost_files).iterator(chunk_size=1):
            hub.give_back(messages.Copies(version=1, file=bytes(kept.content)))
        with transaction.atomic():
            membership = Membership.current(locked=True)
            # Otherwise another process has synced meanwhile.
            if membership.state().head == state.head:
                _take(membership, state, update)
                if not update.records:
                    return membership


def has_departed(membership: Membership, state: State) -> bool:
    known = state.members.get(membership.name)
    return known is not None and known.status is not Status.ACTIVE


def _take(membership: Membership, state: State, update: messages.Update) -> None:
    try:
        _check_extension(state, update)
        for record in update.records:
            history.follow(state, record)
            membership.add(state, record)
        if not state.size or state.head != update.head:
            raise Violation("Its entries do not lead to its head.")
        membership.cosign(state, update.signatures)
    except Violation as error:
        raise Violation(f"This member refuses the hub's history. {error}") from None
    if update.records:
        membership.keep(state)
        if has_departed(membership, state):
            membership.poll_at = None
        membership.save()
    if has_departed(membership, state) or _serves_a_withdrawn_upload(state):
        results.withdraw()


def _check_extension(state: State, update: messages.Update) -> None:
    old, new = state.head, update.head
    proof = [bytes.fromhex(node) for node in update.proof]
    merkle.verify_consistency(
        old.size, bytes.fromhex(old.root), new.size, bytes.fromhex(new.root), proof
    )


def _serves_a_withdrawn_upload(state: State) -> bool:
    """Whether the served result holds an upload that was rolled back, or whose member has gone."""
    served, active = results.served_round(), state.active
    fused = [record for record in state.upload_records.values() if served in record.fused_in]
    return any(record.fate is Fate.ROLLED_BACK or record.member not in active for record in fused)
