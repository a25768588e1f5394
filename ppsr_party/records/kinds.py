"""The kinds of value that a field holds, and how each is checked."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ppsr_party.records import limits, spellings
from ppsr_party.records.faults import BadValue as BadValue
from ppsr_party.records.faults import shown

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, eq=False)
class Kind:
    parse: Callable[[Any], Any]
    schema: dict[str, Any]
    # What null or "" sets the field to. None means that they count as leaving it out.
    blank: Any = None
    # Whether it names a record. A file keeps such a value from being taken for a footer.
    is_id: bool = False

    @property
    def is_number(self) -> bool:
        return self.schema.get("type") == "number"


def _string(value: object, longest: int) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise BadValue("must be text")
    if len(value) > longest:
        raise BadValue(f"is longer than {longest:,} characters")
    if _UNSTORABLE.search(value):
        raise BadValue("holds a NUL character or half of a surrogate pair")
    return value.strip()


def parse_id(value: object) -> str:
    # Nearly every id passes this quick test, and a file has millions.
    is_plain = type(value) is str and len(value) <= limits.ID_CHARACTERS and value.isprintable()
    if is_plain and (text := str(value).strip()):
        return text
    text = _string(value, limits.ID_CHARACTERS)
    if not text or _CONTROL.search(text):
        raise BadValue("must be one line of text, without control characters")
    return text


def parse_name(value: object) -> str:
    return parse_id(_string(value, limits.NAME_CHARACTERS))


def _text(value: object) -> str:
    return _string(value, limits.FIELD_CHARACTERS).replace("\r\n", "\n").replace("\r", "\n")


def _text_list(value: object) -> list[str]:
    entries = value if isinstance(value, list) else _text(value).split("|")
    texts = [text for entry in entries if (text := _text(entry))]
    if sum(map(len, texts)) + len(texts) - 1 > limits.FIELD_CHARACTERS:
        raise BadValue(f"is longer than {limits.FIELD_CHARACTERS:,} characters")
    return texts


def _flag(value: object) -> bool:
    flag = _FLAGS.get(str(value).strip().lower()) if isinstance(value, str | int) else None
    if flag is None:
        raise BadValue(f"is {shown(value)}, and must be true or false")
    return flag


def _number(value: object) -> float:
    number = spellings.number(value.strip()) if isinstance(value, str) else value
    if (isinstance(number, float) or type(number) is int) and abs(number) <= limits.LARGEST_NUMBER:
        return float(number)
    largest = f"{limits.LARGEST_NUMBER:g}"
    raise BadValue(f"is {shown(value)}, and must be a finite number, at most {largest}")


def _vector(value: object) -> list[float]:
    entries = _vector_entries(_text(value)) if isinstance(value, str) else value
    if not isinstance(entries, list) or len(entries) == 1:
        raise BadValue(f"is {shown(value)}, and must be a list of numbers such as [0.12, -0.5]")
    if len(entries) > limits.VECTOR_NUMBERS:
        raise BadValue(f"has more than {limits.VECTOR_NUMBERS:,} numbers")
    return [_vector_entry(entry) for entry in entries]


def _vector_entries(text: str) -> list[str]:
    """Only one kind of mark may separate them, so that a decimal comma cannot pass for one."""
    if "..." in text:
        raise BadValue("has ..., where numpy has shortened it. Write the array's .tolist() instead")
    bare = text.strip("[]{}() \n")
    return bare.split(next((mark for mark in ("|", ";", ", ", ",") if mark in bare), None))


def _vector_entry(entry: object) -> float:
    try:
        number = float(entry) if isinstance(entry, str) else entry
    except ValueError:
        wanted = "plain numbers, with a point before their decimals"
        raise BadValue(f"has {shown(entry)}, and must have only {wanted}") from None
    try:
        return _number(number)
    except BadValue as error:
        raise BadValue(f"has an entry that {error}") from None


def _time(value: object) -> datetime:
    if type(value) is datetime and value.tzinfo is UTC:
        return value
    if isinstance(value, list | dict):
        raise BadValue("must be a time such as 2024-05-31T18:30:00Z, or epoch seconds")
    return spellings.time(str(value).strip())


def _uuid(value: object) -> UUID:
    try:
        return UUID(parse_id(value))
    except (BadValue, ValueError):
        raise BadValue(f"is {shown(value)}, and must be a UUID") from None


def _check_nested(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth >= limits.NESTING:
            raise BadValue(f"is nested more than {limits.NESTING} deep")
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_nested(inner, depth + 1)
    elif isinstance(value, str):
        _text(value)
    elif isinstance(value, float):
        _number(value)


def _any(value: object) -> Any:
    if isinstance(value, str):
        return _text(value)
    _check_nested(value, 0)
    _text(json.dumps(value, ensure_ascii=False))
    return value


def number_of_size(smallest: float, largest: float) -> Kind:
    """A number that is 0, or whose size is within those bounds. It may be negative."""

    def parse(value: object) -> float:
        number = _number(value)
        if number and not smallest <= abs(number) <= largest:
            bounds = f"from {smallest:g} to {largest:g}"
            raise BadValue(f"is {shown(value)}, and must be 0, or have a size {bounds}")
        return number

    return Kind(parse, {"type": "number", "minimum": -largest, "maximum": largest})


def choice(options: Sequence[str], blank: str | None = None) -> Kind:
    def parse(value: object) -> str:
        if isinstance(value, str) and (option := value.strip().lower()) in options:
            return option
        raise BadValue(f"is {shown(value)}, and must be one of {', '.join(options)}")

    return Kind(parse, {"type": "string", "enum": list(options)}, blank)


_ID_SCHEMA = {"type": "string", "maxLength": limits.ID_CHARACTERS}

ID = Kind(parse_id, _ID_SCHEMA | {"minLength": 1}, is_id=True)
OPTIONAL_ID = Kind(parse_id, _ID_SCHEMA, blank="", is_id=True)
TEXT = Kind(_text, {"type": "string", "maxLength": limits.FIELD_CHARACTERS}, blank="")
TEXT_LIST = Kind(_text_list, {"type": "array", "items": {"type": "string"}}, blank=())
VECTOR = Kind(
    _vector,
    {"type": "array", "items": {"type": "number"}, "maxItems": limits.VECTOR_NUMBERS},
    blank=(),
)
FLAG = Kind(_flag, {"type": "boolean"}, blank=False)
NUMBER = Kind(_number, {"type": "number"})
TIME = Kind(_time, {"type": "string", "format": "date-time"})
UUID_KIND = Kind(_uuid, {"type": ["string", "null"], "format": "uuid"})
ANY = Kind(_any, {})
