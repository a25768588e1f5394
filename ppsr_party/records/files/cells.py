"""A value as the text of a cell, and back.

Text that a spreadsheet or `load` would take for something else is written behind an apostrophe.
Only then does reading drop one, so that 'Til Tuesday keeps its own.
"""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from ppsr_party.records import kinds, limits
from ppsr_party.records.files.errors import shown
from ppsr_party.records.files.numbers import Numbers, number_readings
from ppsr_party.records.files.times import Times
from ppsr_party.records.kinds import BadValue, Kind

Misread = Callable[[str], Any]

is_formula = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[-=+@－＝＋＠]|[\t\r])").match
_is_rounded = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}").fullmatch
_is_plain = re.compile(r"[0-9]+(\.[0-9]{1,2})?").fullmatch
_is_float = re.compile(r"[0-9]+\.0").fullmatch
is_footer = re.compile(r"(grand )?totals?:?|sum|```", re.IGNORECASE).fullmatch
_is_not_finite = re.compile(r"nan|-?inf(inity)?|-?[0-9.]+e\+?[0-9]{3,}", re.IGNORECASE).fullmatch
_is_python_list = re.compile(r"""\[('[^'\\]*'|"[^"\\]*")(, ?('[^'\\]*'|"[^"\\]*"))*+\]""").fullmatch
_FLAGS = {"true": True, "false": False}
# A longer run of digits is a code, unless it ends in _WHOLE.
_LONGEST_DIGITS = 15
_WHOLE = "e+0"


def guarded(text: str, misread: Misread = is_formula) -> str:
    return f"'{text}" if misread(text.lstrip("'")) else text


def unguarded(cell: str, misread: Misread = is_formula) -> str:
    return cell[1:] if cell[:1] == "'" and misread(cell.lstrip("'")) else cell


class TextCell:
    def __init__(self, name: str) -> None:
        self.name = name

    def misread(self, text: str) -> Any:
        return is_formula(text)

    def read(self, cell: str) -> Any:
        return unguarded(cell, self.misread)

    def write(self, value: Any) -> str:
        if isinstance(value, str):
            return guarded(value, self.misread)
        if isinstance(value, datetime):
            return value.isoformat().replace("+00:00", "Z")
        if isinstance(value, bool | list | dict):
            return json.dumps(value, ensure_ascii=False)
        return "" if value is None else str(value)


class IdCell(TextCell):
    def misread(self, text: str) -> Any:
        # A row that repeats the header is skipped.
        is_damaged = _is_rounded(text) or _is_float(text)
        return is_formula(text) or is_damaged or is_footer(text) or text == self.name

    def read(self, cell: str) -> str:
        if ("+" in cell and _is_rounded(cell)) or ("." in cell and _is_float(cell)):
            raise BadValue(
                f"is {shown(cell)}, as when a program takes an id for a number. Save the file "
                "again with the column as text. If that is the id, put an apostrophe before it"
            )
        return unguarded(cell, self.misread) if cell[:1] == "'" else cell


class ListCell(TextCell):
    def misread(self, text: str) -> Any:
        return is_formula(text) or text[:1] == "["

    def read(self, cell: str) -> Any:
        if cell[:1] == "[":
            with suppress(ValueError, SyntaxError, RecursionError):
                return ast.literal_eval(cell) if _is_python_list(cell) else _texts(json.loads(cell))
        return super().read(cell)

    def write(self, value: list[str]) -> str:
        return super().write(value if any("|" in entry for entry in value) else "|".join(value))


class AnyCell(TextCell):
    """An attribute or a feature, which has the type that it looks like."""

    def misread(self, text: str) -> Any:
        looks_typed = text.lower() in _FLAGS or text[:1] in ("[", "{") or number_readings(text)
        return looks_typed or _is_not_finite(text) or is_formula(text)

    def typed(self, cell: str, numbers: Numbers) -> Any:
        if cell.lower() in _FLAGS:
            return _FLAGS[cell.lower()]
        if cell[:1] in ("[", "{"):
            try:
                return json.loads(cell)
            except RecursionError:
                raise BadValue(f"is nested more than {limits.NESTING} deep") from None
            except ValueError:
                return cell
        if _is_not_finite(cell) and self.name in numbers.votes.by_column:
            raise BadValue(f"is {shown(cell)}, which is no finite number. Leave the cell empty")
        plain = numbers.plain(self.name, cell)
        if plain is None:
            return self.read(cell)
        digits = plain.removesuffix(_WHOLE)
        if not digits.lstrip("-").isdigit():
            return float(plain)
        return cell if digits == plain and _is_code(digits) else int(digits)

    def write(self, value: Any) -> str:
        text = super().write(value)
        return text + _WHOLE if type(value) is int and _is_code(text) else text


def _is_code(digits: str) -> bool:
    return len(digits.lstrip("-")) > _LONGEST_DIGITS


def _texts(entries: list[Any]) -> list[str]:
    """`[2019]` is one tag in brackets, and not a list."""
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError
    return entries


_CELLS = {kinds.ID: IdCell, kinds.OPTIONAL_ID: IdCell, kinds.TEXT_LIST: ListCell}


def writer(name: str, kind: Kind) -> Callable[[Any], str]:
    return (AnyCell if kind is kinds.ANY else _CELLS.get(kind, TextCell))(name).write


def reader(name: str, kind: Kind, numbers: Numbers, times: Times) -> Callable[[str], Any]:
    """For cells that are not empty. What it gives, the kind then checks as it does for the API."""

    def number(cell: str) -> float:
        plain = cell if _is_plain(cell) else numbers.plain(name, cell)
        try:
            return float(kinds.NUMBER.parse(plain or cell))
        except BadValue as error:
            raise BadValue(f"is {shown(cell)}, and {error}") from None

    if kind is kinds.NUMBER:
        return number
    if kind is kinds.TIME:
        return lambda cell: times.read(name, cell)
    if kind is kinds.ANY:
        attribute = AnyCell(name)
        return lambda cell: attribute.typed(cell, numbers)
    return _CELLS.get(kind, TextCell)(name).read
