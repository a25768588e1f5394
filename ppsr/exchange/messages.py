"""Everything that the two parties send each other, as JSON with bytes in base64."""

from typing import Annotated, ClassVar, Literal, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta

from ppsr.exchange.terms import ExchangeError

LARGEST_PANEL = 200_000
MOST_SLOTS = 16_384
# Under a 4096-bit key, in base64.
_CIPHERTEXT_BYTES = 1366

SocialId = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]


class Message(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The receiver stops reading past this many bytes.
    LIMIT: ClassVar[int] = 4096

    version: Literal[1]

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Panel(Message, frozen=True, kw_only=True):
    """Step 0, to the provider: who is in this epoch's panel."""

    LIMIT: ClassVar[int] = 48 * 2**20

    social_ids: Annotated[list[SocialId], Meta(max_length=LARGEST_PANEL)]

    def __post_init__(self) -> None:
        # A repeated member would count towards the panel's size while hiding nobody.
        if len(set(self.social_ids)) != len(self.social_ids):
            raise ValueError("The panel names a member twice")


class Open(Message, frozen=True, kw_only=True):
    """Step 1, to the provider: the target."""

    epoch: UUID
    social_id: SocialId


class Weights(Message, frozen=True, kw_only=True):
    """Step 2, to the recommender: the public key, and a ciphertext for each panel member."""

    modulus: Annotated[bytes, Meta(max_length=512)]
    ciphertexts: bytes

    @staticmethod
    def limit_for(panel_size: int) -> int:
        return Message.LIMIT + panel_size * _CIPHERTEXT_BYTES


class Slots(Message, frozen=True, kw_only=True):
    """Step 4, to the provider: the degrees, noised, shuffled and packed."""

    LIMIT: ClassVar[int] = 2**18

    count: Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
    ciphertexts: bytes


class Ranking(Message, frozen=True, kw_only=True):
    """Step 5, to the recommender: the positions of the best slots, without their values."""

    positions: Annotated[list[Annotated[int, Meta(ge=0, lt=MOST_SLOTS)]], Meta(max_length=200)]


AnyMessage = TypeVar("AnyMessage", bound=Message)


def decode(kind: type[AnyMessage], body: bytes) -> AnyMessage:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ExchangeError(f"Not a valid {kind.__name__} message: {str(error)[:200]}") from None
