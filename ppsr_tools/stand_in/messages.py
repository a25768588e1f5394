"""A request to the stand-in, and its reply."""

from dataclasses import dataclass, field

import msgspec

from ppsr_tools.stand_in.world import Token


@dataclass
class Request:
    method: str
    path: str
    # From the query and the body alike.
    parameters: dict[str, str]
    authorization: str
    # The server's address, and the time by its clock.
    origin: str
    at: float
    token: Token | None = None
    # That of its reply, once there is one.
    status: int = 0


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Ends a request with an error in Mastodon's form."""

    def __init__(self, status: int, error: str, description: str = "") -> None:
        details = {"error_description": description} if description else {}
        self.reply = as_json({"error": error} | details, status)


def as_json(value: object, status: int = 200) -> Reply:
    headers = {"Content-Type": "application/json; charset=utf-8"}
    return Reply(status, msgspec.json.encode(value), headers)


def as_html(text: str, status: int = 200) -> Reply:
    return Reply(status, text.encode(), {"Content-Type": "text/html; charset=utf-8"})
