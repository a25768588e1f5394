"""Splitting text into the words that items and posts are compared by."""

import unicodedata
from html.parser import HTMLParser

from icu4py.breakers import WordBreaker

# ICU keeps "l'été", "cat's" and "tea.Fresh" whole, and their parts are what other texts share.
_JOINERS = str.maketrans("'\N{RIGHT SINGLE QUOTATION MARK}.:_", "     ")


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:  # as it is inside a script or a style
            self.pieces.append(data)


def words(text: str) -> list[str]:
    """The case-folded words, in any script, without markup and without single letters.

    ICU finds the words, also in scripts that put no space between them.
    """
    parser = _VisibleText()
    parser.feed(text)
    parser.close()
    plain = unicodedata.normalize("NFKC", " ".join(parser.pieces)).casefold().translate(_JOINERS)
    return [word for word in WordBreaker(plain, "und") if _is_word(word)]


def _is_word(segment: str) -> bool:
    # One character can be a word only in a script that has no case, such as Chinese.
    return segment[0].isalnum() if len(segment) > 1 else unicodedata.category(segment) == "Lo"
