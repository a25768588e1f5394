"""Names as keyed 64-bit codes, which members can match and the hub cannot read."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec import Meta
from numpy.typing import NDArray

from ppsr.arrays import Positions
from ppsr.federation.terms import MOST_ITEMS, Feature, FederationError

CODE = np.dtype("<u8")
Codes = NDArray[np.uint64]
NO_CODES = np.empty(0, CODE)
LABEL_CHARACTERS = 200

_Text = Annotated[str, Meta(max_length=LABEL_CHARACTERS, pattern=r"\A[^\x00]*\Z")]


class Label(msgspec.Struct, frozen=True, array_like=True):
    """An item as its member shows it."""

    id: _Text
    shared_id: _Text
    title: _Text


@dataclass(frozen=True)
class Keys:
    # Every member has this one, and the hub does not.
    shared: bytes = field(repr=False)
    # Only this member has this one.
    secret: bytes = field(repr=False)

    @property
    def id(self) -> bytes:
        """Tells uploads under different shared keys apart."""
        return _digest(self.shared, "id")[:16]

    def feature(self, feature: Feature) -> int:
        """The feature's code, which is the same at every member."""
        return _code(self.shared, "feature", *feature)

    def item(self, id: str, shared_id: str) -> int:
        """Without a `shared_id`, no other member arrives at the same code."""
        if shared_id:
            return _code(self.shared, "item", shared_id)
        return self.private("item", id, self.id.hex())

    def entity(self, name: str) -> int:
        """The code of a fact's head or tail that is no item."""
        return _code(self.shared, "entity", name)

    def relation(self, name: str) -> int:
        """The code of a fact's relation."""
        return _code(self.shared, "relation", name)

    def private(self, *parts: str) -> int:
        """A code that only this member can compute."""
        return _code(self.secret, *parts)

    def seal(self, labels: Mapping[int, Label]) -> bytes:
        """The items' labels, encrypted for the members. The same labels give the same bytes."""
        return self._cipher().encrypt(msgspec.msgpack.encode(dict(sorted(labels.items()))), None)

    def unseal(self, sealed: bytes) -> dict[int, Label]:
        """The labels that `seal` was given, by item code."""
        kind = Annotated[dict[int, Label], Meta(max_length=MOST_ITEMS)]
        try:
            return msgspec.msgpack.decode(self._cipher().decrypt(sealed, None), type=kind)
        except (InvalidTag, msgspec.DecodeError, ValueError):
            raise FederationError("The items' titles cannot be read with this key") from None

    def _cipher(self) -> AESSIV:
        return AESSIV(_digest(self.shared, "labels"))


def positions(codes: Codes, wanted: Codes) -> Positions:
    """Where each wanted code is among these ascending ones, or -1."""
    if not len(codes):
        return np.full(wanted.shape, -1)
    found = np.minimum(np.searchsorted(codes, wanted), len(codes) - 1)
    return np.where(codes[found] == wanted, found, -1)


def group_positions(groups: Codes, wanted: Codes) -> Positions:
    """As `positions`, for rows of two codes."""
    known = {tuple(group): row for row, group in enumerate(groups.tolist())}
    return np.array([known.get(tuple(group), -1) for group in wanted.tolist()], dtype=np.int64)


def _digest(key: bytes, *parts: str) -> bytes:
    return hmac.digest(key, msgspec.msgpack.encode(parts), "sha256")


def _code(key: bytes, *parts: str) -> int:
    return int.from_bytes(_digest(key, *parts)[: CODE.itemsize], "little")
