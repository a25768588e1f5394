"""Numbers as people write them. One that can be read in two ways is never guessed."""

import re

from ppsr_party.records.files.errors import shown
from ppsr_party.records.files.votes import Survey, Votes
from ppsr_party.records.kinds import BadValue

_CURRENCY = re.compile(r"[$€£¥₹]\s?(?=[-−.\d])|(?<=\d)\s?[$€£¥₹]\Z")
_AS_ASCII = str.maketrans("０１２３４５６７８９．，−\xa0\u202f’", "0123456789.,-  '")
_DOTTED = re.compile(r"[0-9]+(\.[0-9]+){2,}")
_LONGEST = 4000


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    return re.compile(rf"(-?)(?=\.?[0-9])({whole})?(?:[{decimal}]([0-9]+))?([eE][+-][0-9]{{1,3}})?")


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def number_readings(text: str) -> dict[str, str]:
    """For each decimal mark under which the text is a number, that number as Python writes it."""
    if len(text) > _LONGEST:
        return {}
    text = _CURRENCY.sub("", text, count=1).translate(_AS_ASCII)
    readings = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            sign, whole, fraction, exponent = match.groups("")
            digits = re.sub("[^0-9]", "", whole) or "0"
            readings[mark] = f"{sign}{digits}{fraction and '.'}{fraction}{exponent}"
    return readings


class Numbers:
    """Reads the numbers of one file."""

    def __init__(self, survey: Survey, *, decimal: str | None, semicolons: bool) -> None:
        self.votes = Votes(survey, self._readings)
        self.decimal = decimal
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        self.semicolons = semicolons
        self.currencies: dict[str, str] = {}
        self.columns_with_numbers: set[str] = set()
        self.first_texts: dict[str, str] = {}

    def plain(self, name: str, text: str) -> str | None:
        """The number with a decimal point and no other mark, or None if the text is no number."""
        readings = self._readings(text)
        plain = readings.get(self.decimal or self._mark(name, text, readings))
        if plain is None:
            self.first_texts.setdefault(name, text)
            return None
        self.columns_with_numbers.add(name)
        if currency := _CURRENCY.search(text):
            sign = currency[0].strip()
            if (first := self.currencies.setdefault(name, sign)) != sign:
                raise BadValue(f"is in {sign}, and an earlier row is in {first}. Use one currency")
        return plain

    def notes(self) -> list[str]:
        return [
            f"{shown(name)} has numbers, and text such as {shown(text)} that < and > will skip"
            for name, text in self.first_texts.items()
            if name in self.columns_with_numbers
        ]

    def _readings(self, text: str) -> dict[str, str]:
        # Where nothing speaks for decimal commas, 192.168.100.200 is an address.
        is_address = not (self.semicolons or self.decimal) and _DOTTED.fullmatch(text)
        return {} if is_address else number_readings(text)

    def _mark(self, name: str, text: str, readings: dict[str, str]) -> str:
        if len(set(readings.values())) < 2:
            return next(iter(readings), "")
        if mark := self.votes.of(name):
            return mark
        own_mark = "point" if "." in readings["point"] else "comma"
        if {own_mark} == (self.votes.overall or (None if self.semicolons else {"point"})):
            return own_mark
        raise BadValue(
            f"is {shown(text)}, which is ambiguous. Add --decimal point if it means "
            f"{readings['point']}, or --decimal comma if it means {readings['comma']}"
        )
