"""Everything that the two parties send each other, as JSON with bytes in base64."""

from typing import Annotated, ClassVar, Literal, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta

from ppsr.exchange.terms import MAX_KEY_BITS, ExchangeError, Method

LARGEST_PANEL = 10_000_000
LARGEST_DIRECT_PANEL = 200_000
LARGEST_CHUNK = 5000
MOST_SLOTS = 16_384
LONGEST_LIST = 200
MOST_NOTICES = 1000
# Under the largest key, in base64.
_CIPHERTEXT_BYTES = 1366

SocialId = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
Modulus = Annotated[bytes, Meta(max_length=MAX_KEY_BITS // 8)]
Signer = Annotated[bytes, Meta(min_length=32, max_length=32)]
SlotCount = Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
References = Annotated[list[UUID], Meta(max_length=MOST_NOTICES)]


class Message(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The receiver stops reading past this many bytes.
    LIMIT: ClassVar[int] = 4096

    version: Literal[1]

    def encode(self) -> bytes:
        """The JSON that is sent."""
        return msgspec.json.encode(self)


class Offer(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: a new epoch."""

    panel_size: Annotated[int, Meta(ge=1, le=LARGEST_PANEL)]
    # Those that the recommender allows, the best first.
    methods: Annotated[list[Method], Meta(min_length=1, max_length=len(Method))]
    # The recommender's public key and the length of a row, in case rows are stored.
    modulus: Modulus
    slots: SlotCount


class Acceptance(Message, frozen=True, kw_only=True):
    """Step 0, to the recommender: how to send the panel."""

    method: Method
    chunk_size: Annotated[int, Meta(ge=1, le=LARGEST_CHUNK)]


class Members(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: a chunk of the panel. A member who has left since is null."""

    LIMIT: ClassVar[int] = 8 * 2**20

    social_ids: Annotated[list[SocialId | None], Meta(max_length=LARGEST_CHUNK)]
    # Empty in the direct method.
    rows: bytes


class Activation(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: the panel is complete, and this epoch replaces the last."""


class Open(Message, frozen=True, kw_only=True):
    """Step 1, to the provider: the target."""

    epoch: UUID
    social_id: SocialId


class CertifiedKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    modulus: Modulus
    signer: Signer
    signature: Annotated[bytes, Meta(max_length=64)]


class Weights(Message, frozen=True, kw_only=True):
    """Step 2 of the direct method, to the recommender: a ciphertext for each panel member."""

    key: CertifiedKey
    ciphertexts: bytes


class MaskedSums(Message, frozen=True, kw_only=True):
    """Step 2 of the stored-rows method, to the recommender."""

    key: CertifiedKey
    sums: bytes
    masks: bytes


class Slots(Message, frozen=True, kw_only=True):
    """Step 4, to the provider: the degrees, noised, shuffled and packed."""

    LIMIT: ClassVar[int] = 2**18

    count: SlotCount
    ciphertexts: bytes


class Ranking(Message, frozen=True, kw_only=True):
    """Step 5, to the recommender: the positions of the best slots, without their values."""

    positions: Annotated[
        list[Annotated[int, Meta(ge=0, lt=MOST_SLOTS)]], Meta(max_length=LONGEST_LIST)
    ]
    # The longest that the list may be kept.
    keep_days: Annotated[int, Meta(ge=1, le=3660)]


class Notices(Message, frozen=True, kw_only=True):
    """To the provider, before each exchange and every minute."""

    LIMIT: ClassVar[int] = 2**17

    # Those that the recommender holds. No departure would ever reach the rows of another.
    epochs: References
    # The epoch and position of each member who has been erased or has unlinked.
    departed: Annotated[
        list[tuple[UUID, Annotated[int, Meta(ge=0, lt=LARGEST_PANEL)]]],
        Meta(max_length=MOST_NOTICES),
    ]
    # The exchanges, out of the last Withdrawals, whose lists are now gone.
    dropped: References


class Withdrawals(Message, frozen=True, kw_only=True):
    """To the recommender, in reply: the exchanges whose target has withdrawn consent."""

    LIMIT: ClassVar[int] = 2**16

    signer: Signer
    exchanges: References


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
