"""A post's words, from its HTML."""

import re
from html.parser import HTMLParser

LONGEST_TEXT = 5000
_BREAKS = {"p", "br", "li", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6"}
# A content warning is plain text, in which Mastodon marks neither.
_MENTION_OR_LINK = re.compile(r"(?<!\w)@\w+(?:@[\w.-]*\w)?|https?://\S+", re.IGNORECASE)


def words_of(warning: str, html: str) -> str:
    """The content warning and the text. Mentions and links are left out, as they name others."""
    parser = _Words()
    parser.feed(html)
    parser.close()
    warning = _MENTION_OR_LINK.sub(" ", warning)
    text = f"{warning} {''.join(parser.parts)}".replace("\0", " ")
    # PostgreSQL can store neither a NUL nor half of a surrogate pair.
    return " ".join(text.encode(errors="ignore").decode().split())[:LONGEST_TEXT].rstrip()


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_in_link = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self._is_in_link = "hashtag" not in (dict(attrs).get("class") or "").split()
        elif tag in _BREAKS:
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._is_in_link = False
        elif tag in _BREAKS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_in_link:
            self.parts.append(data)
