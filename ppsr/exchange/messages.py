"""Everything that the two parties send each other, as JSON with bytes in base64."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta

from ppsr.exchange.terms import LEAST_MU, MAX_KEY_BITS, MOST_MU, ExchangeError, Method

LARGEST_PANEL = 10_000_000
LARGEST_DIRECT_PANEL = 200_000
LARGEST_CHUNK = 5000
MOST_SLOTS = 16_384
LONGEST_LIST = 200
MOST_NOTICES = 1000
MOST_TARGETS = 50
LONGEST_ADDRESS = 500
# Under the largest key, in base64.
_CIPHERTEXT_BYTES = 1366

SocialId = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
Modulus = Annotated[bytes, Meta(max_length=MAX_KEY_BITS // 8)]
Signer = Annotated[bytes, Meta(min_length=32, max_length=32)]
SlotCount = Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
References = Annotated[list[UUID], Meta(max_length=MOST_NOTICES)]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Digests = Annotated[list[Digest], Meta(max_length=MOST_NOTICES)]
Address = Annotated[str, Meta(max_length=LONGEST_ADDRESS, pattern=r"\A[^\x00-\x1f]+\Z")]
SECRET_PATTERN = r"\A[A-Za-z0-9_-]{43,128}\Z"
Secret = Annotated[str, Meta(pattern=SECRET_PATTERN)]
Signature = Annotated[bytes, Meta(max_length=64)]
# The longest that a list or a sketch may be kept.
KeepDays = Annotated[int, Meta(ge=1, le=3660)]


class Message(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The receiver stops reading past this many bytes.
    LIMIT: ClassVar[int] = 4096

    version: Literal[2]

    def encode(self) -> bytes:
        """The JSON that is sent."""
        return msgspec.json.encode(self)


class Offer(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: a new epoch."""

    panel_size: Annotated[int, Meta(ge=1, le=LARGEST_PANEL)]
    method: Method
    # The recommender's public key, in case rows are stored.
    modulus: Modulus


class CertifiedBases(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # The bases for commitments, with their proof.
    published: bytes
    signer: Signer
    signature: Signature


class Acceptance(Message, frozen=True, kw_only=True):
    """Step 0, to the recommender: how to send the panel."""

    LIMIT: ClassVar[int] = 2**18

    chunk_size: Annotated[int, Meta(ge=1, le=LARGEST_CHUNK)]
    # None in the direct method.
    bases: CertifiedBases | None


class KeyProof(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: that the key of the stored rows is two large primes."""

    LIMIT: ClassVar[int] = 2**18

    blum_proof: bytes
    factors_proof: bytes


class Members(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: a chunk of the panel. A member who has left since is null."""

    LIMIT: ClassVar[int] = 8 * 2**20

    social_ids: Annotated[list[SocialId | None], Meta(max_length=LARGEST_CHUNK)]
    # Each member's ciphertext with its proof. Empty in the direct method.
    rows: bytes


class Activation(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: the panel is complete, and this epoch replaces the last."""


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    exchange: UUID
    social_id: SocialId


class Targets(Message, frozen=True, kw_only=True):
    """To the provider: whose sketches are wanted. Each is an exchange of its own."""

    LIMIT: ClassVar[int] = 2**17

    epoch: UUID
    targets: Annotated[list[Target], Meta(min_length=1, max_length=MOST_TARGETS)]


class Sum(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="sum"):
    ciphertext: bytes
    mu: Annotated[float, Meta(ge=LEAST_MU, le=MOST_MU)]
    keep_days: KeepDays


class Refusal(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="refusal"):
    code: str
    detail: str
    # When to ask again, if the provider can tell.
    retry_at: Annotated[datetime, Meta(tz=True)] | None = None


# The answer for a target whose account the provider has yet to read. A recommender that does not
# know it asks again too, because of its code.
STILL_READING = Refusal("unknown_exchange", "The account is still being read. Ask again.")
# The body of a 202, if that goes for every target. It is not worth asking again at once.
ALL_STILL_READING = msgspec.json.encode(STILL_READING)


class Sketches(Message, frozen=True, kw_only=True):
    """To the recommender: an answer for each target, in order."""

    LIMIT: ClassVar[int] = 2**17

    answers: Annotated[list[Sum | Refusal], Meta(max_length=MOST_TARGETS)]


class Open(Message, frozen=True, kw_only=True):
    """Step 1 of the direct method, to the provider: the target."""

    epoch: UUID
    social_id: SocialId


class CertifiedKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    modulus: Modulus
    signer: Signer
    signature: Signature


class Weights(Message, frozen=True, kw_only=True):
    """Step 2 of the direct method, to the recommender: a ciphertext for each panel member."""

    key: CertifiedKey
    ciphertexts: bytes


class Slots(Message, frozen=True, kw_only=True):
    """Step 4 of the direct method, to the provider: the degrees, noised, shuffled and packed."""

    LIMIT: ClassVar[int] = 2**18

    count: SlotCount
    ciphertexts: bytes


class Ranking(Message, frozen=True, kw_only=True):
    """Step 5 of the direct method, to the recommender: the positions of the best slots."""

    positions: Annotated[
        list[Annotated[int, Meta(ge=0, lt=MOST_SLOTS)]], Meta(max_length=LONGEST_LIST)
    ]
    keep_days: KeepDays


class Notices(Message, frozen=True, kw_only=True):
    """To the provider, before each exchange and every minute."""

    LIMIT: ClassVar[int] = 2**18

    # Those that the recommender holds. No departure would ever reach the rows of another.
    epochs: References
    # The epoch and position of each member who has been erased or has unlinked.
    departed: Annotated[
        list[tuple[UUID, Annotated[int, Meta(ge=0, lt=LARGEST_PANEL)]]],
        Meta(max_length=MOST_NOTICES),
    ]
    # Out of the last Withdrawals: the exchanges whose lists, and the links that, are now gone.
    dropped: References
    unlinked: Digests

    @property
    def has_news(self) -> bool:
        """Those without news cross every minute, so neither party logs them."""
        return bool(self.departed or self.dropped or self.unlinked)


class Withdrawals(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: who has withdrawn consent."""

    LIMIT: ClassVar[int] = 2**18

    signer: Signer
    # Which of the provider's partners the credential belongs to.
    partner: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    # Their exchanges, and the SHA-256 of their ids, which also reaches those who had none.
    exchanges: References
    links: Digests
    # The code that any exchange would be refused with now, so that the partner's console can tell.
    refusing: Literal["", "agreement_expired", "partner_quota"] = ""

    @property
    def has_news(self) -> bool:
        """As for `Notices`."""
        return bool(self.exchanges or self.links)


class Endings(Message, frozen=True, kw_only=True):
    """To the provider: the SHA-256 of each social id that the recommender has given up."""

    LIMIT: ClassVar[int] = 2**17

    links: Digests


class Inquiry(Message, frozen=True, kw_only=True):
    """To the provider, every minute. It changes nothing, and neither party logs it."""

    # The epoch in service, or the offer that a new epoch would start with.
    about: UUID | Offer


class Outlook(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: why that offer, or any exchange on that epoch, would fail."""

    refusal: Refusal | None


class PushedRequest(Message, frozen=True, kw_only=True):
    """To the provider: an OAuth 2 authorisation request, pushed as in RFC 9126."""

    redirect_uri: Address
    state: Secret
    # By the method S256 of RFC 7636, which is the only one.
    code_challenge: Secret


class Invitation(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: where to send the browser."""

    signer: Signer
    # What `iss` will be when the browser returns, as in RFC 9207.
    issuer: Address
    consent_url: Annotated[str, Meta(max_length=1000)]


class Redemption(Message, frozen=True, kw_only=True):
    """To the provider: the code that the browser came back with. It is never sent twice."""

    code: Secret
    code_verifier: Secret
    redirect_uri: Address


class Grant(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: the link."""

    social_id: SocialId


class Cancellation(Message, frozen=True, kw_only=True):
    """To the provider: a redemption came to nothing here, so its code must not work any more."""


class Cancelled(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: the SHA-256 of the social id, if the code had been redeemed."""

    links: Annotated[list[Digest], Meta(max_length=1)]


AnyMessage = TypeVar("AnyMessage", bound=Message)


def limit_for(ciphertexts: int) -> int:
    """The most bytes in a message that holds so many ciphertexts."""
    return Message.LIMIT + ciphertexts * _CIPHERTEXT_BYTES


def decode(kind: type[AnyMessage], body: bytes) -> AnyMessage:
    """The message of that kind in `body`. The error for any other body is safe to log."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        reason = str(error)[:200].encode("ascii", "backslashreplace").decode().replace("\0", "")
        raise ExchangeError(f"Not a valid {kind.__name__} message: {reason}") from None
