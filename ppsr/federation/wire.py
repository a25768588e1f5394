"""Arrays as canonical bytes: one value has one encoding, and so one digest."""

import math
from dataclasses import fields
from types import GenericAlias
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from ppsr.federation.terms import FederationError

# No array may unpack to more cells than this, however few bytes it arrives in.
MOST_CELLS = 16_000_000


class _Start(msgspec.Struct, array_like=True):
    version: int


class _Array(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    shape: list[int]
    # One bit for each cell, set where it is not zero, and then those cells' values.
    filled: bytes
    values: bytes


class Packed:
    """A dataclass that travels as a MessagePack array of its fields."""

    VERSION: ClassVar[int] = 1
    LIMIT: ClassVar[int]
    # The stored type and the number of axes of each field that is an array.
    ARRAYS: ClassVar[dict[str, tuple[str, int]]]
    # The class and the greatest length of each field that is a list of packed values.
    PARTS: ClassVar[dict[str, tuple[type["Packed"], int]]] = {}

    def validate(self) -> None:
        """Raises FederationError unless the fields fit each other and their limits."""

    def encode(self) -> bytes:
        """The canonical bytes."""
        values = {field.name: getattr(self, field.name) for field in self._fields()}
        values |= {name: _pack(values[name], kind) for name, (kind, _) in self.ARRAYS.items()}
        values |= {name: [part.encode() for part in values[name]] for name in self.PARTS}
        return msgspec.msgpack.encode([self.VERSION, *values.values()])

    @classmethod
    def decode(cls, body: bytes) -> Self:
        """Raises FederationError unless the bytes are canonical and the value is valid."""
        try:
            require(len(body) <= cls.LIMIT, f"it is over {cls.LIMIT} bytes")
            version = msgspec.msgpack.decode(body, type=_Start).version
            require(version == cls.VERSION, f"it is in format {version}, and not {cls.VERSION}")
            kinds: dict[str, Any] = {field.name: field.type for field in cls._fields()}
            kinds |= dict.fromkeys(cls.ARRAYS, _Array) | dict.fromkeys(cls.PARTS, list[bytes])
            shape = GenericAlias(tuple, (int, *kinds.values()))
            _, *packed = msgspec.msgpack.decode(body, type=shape)
            values = dict(zip(kinds, packed, strict=True))
            values |= {name: _unpack(values[name], *form) for name, form in cls.ARRAYS.items()}
            for name, (part, most) in cls.PARTS.items():
                require(len(values[name]) <= most, f"it has over {most} {name}")
                values[name] = [part.decode(each) for each in values[name]]
            decoded = cls(**values)
            decoded.validate()
            require(decoded.encode() == body, "its bytes are not canonical")
        except (msgspec.DecodeError, RecursionError, ValueError) as error:
            name = cls.__name__.lower()
            raise FederationError(f"Not a valid {name}: {str(error)[:200]}") from None
        return decoded

    @classmethod
    def _fields(cls) -> tuple[Any, ...]:
        return fields(cls)  # type: ignore[arg-type]


def require(condition: object, otherwise: str) -> None:
    """Raises FederationError with that message unless the condition holds."""
    if not condition:
        raise FederationError(otherwise)


def ascends(rows: np.ndarray) -> bool:
    """Whether these values, or rows of values, are in order with none twice."""
    return np.array_equal(rows, np.unique(rows, axis=0))


def _pack(array: np.ndarray, kind: str) -> _Array:
    flat = array.astype(kind).ravel()
    return _Array(list(array.shape), np.packbits(flat != 0).tobytes(), flat[flat != 0].tobytes())


def _unpack(packed: _Array, kind: str, axes: int) -> np.ndarray:
    require(len(packed.shape) == axes, "an array has the wrong number of axes")
    size = math.prod(packed.shape)
    require(all(0 <= n <= MOST_CELLS for n in [size, *packed.shape]), "an array is too large")
    require(len(packed.filled) == (size + 7) // 8, "an array does not fit its shape")
    filled = np.unpackbits(np.frombuffer(packed.filled, np.uint8), count=size).astype(bool)
    values = np.frombuffer(packed.values, kind)
    require(len(values) == filled.sum(), "an array does not fit its shape")
    require(np.isfinite(values).all(), "an array holds a value that is not finite")
    flat = np.zeros(size, kind)
    flat[filled] = values
    return flat.reshape(packed.shape)
