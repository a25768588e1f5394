"""Calls to the hub. Nothing that it returns is believed here."""

import time

import msgspec

from federation import messages
from federation.member import keys
from federation.member.models import Membership
from ppsr.ledger import signing
from ppsr.ledger.errors import Violation
from ppsr.ledger.signing import Identity
from ppsr.ledger.state import State
from ppsr.ledger.statements import Claim, Join, MemberStatement, Text, decode
from ppsr_party.calls import Refused, Unavailable, call

LONGEST_SYNC_SECONDS = 30
LONGEST_DOWNLOAD_SECONDS = 600


class _Problem(msgspec.Struct):
    detail: Text


class HubClient:
    """Speaks for a member whose copy of the ledger is at `state`."""

    def __init__(self, membership: Membership, state: State) -> None:
        self.url, self.name, self.state = membership.url, membership.name, state
        self.identity = keys.identity_of(membership)

    def join(self, guest: Identity) -> None:
        statement = Join(self.identity.signing_key, self.identity.envelope_key)
        self._call("join", self._submission(statement, guest, b""))

    def submit(self, statement: MemberStatement, file: bytes = b"") -> None:
        self._call("entries", self._submission(statement, self.identity, file))

    def sync(self, *, serving: int, is_able: bool) -> messages.Update:
        signature = self.identity.sign(self.state.head)
        message = messages.Sync(
            version=1, size=self.state.size, signature=signature, serving=serving, is_able=is_able
        )
        return decode(messages.Update, self._call("sync", message, messages.Update.LIMIT))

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
        visit = messages.Visit(self.state.federation, self.name, int(time.time()))
        status, body = call(
            "hub",
            "POST" if message else "GET",
            f"{self.url}/{messages.ROUTES}{route}",
            message.encode() if message else None,
            token=f"{self.name}.{visit.time}.{self.identity.sign(visit)}",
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
