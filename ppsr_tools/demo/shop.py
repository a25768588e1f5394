"""A bookshop of one page, in which a visitor can connect a social account by hand."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ppsr_tools.demo.client import call, get
from ppsr_tools.stack import StackError

RETURN_PATH = "/connected"
_NEWS = {
    "connected": "Your social account is connected.",
    "declined": "You chose not to connect.",
    "unavailable": "The social network is not answering. Try again later.",
    "failed": "That did not work. Try again.",
    "disconnected": "Your social account is disconnected.",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{refresh}
<title>The demo's bookshop</title>
<link rel="icon" href="data:,">
<style>
  body {{ font: 1rem/1.5 Georgia, serif; max-width: 34rem; margin: 1rem auto; padding: 0 1rem }}
  button {{ font: inherit; min-height: 2.75rem; padding: 0 1rem }}
  li {{ margin: .5rem 0 }}
  small {{ display: block }}
</style>
<main>
<h1>The demo's bookshop</h1>
<p role="status">{news}</p>
<form method="post" action="/{action}"><button>{button} your social account</button></form>
<h2>Books for you</h2>
<ol>{books}</ol>
<p><a href="{own_page}">Your connections, at the social network</a></p>
</main>
</html>
"""


class _Shop(ThreadingHTTPServer):
    recommender: dict[str, Any]
    provider_url: str

    @property
    def url(self) -> str:
        """Under another name than the provider's, so that browsers take it for another site."""
        return f"http://localhost:{self.server_port}"


class _Visit(BaseHTTPRequestHandler):
    """Each browser is a new customer, who is known by a cookie."""

    server: _Shop

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == RETURN_PATH:
            self._act("finish", query)
        else:
            self._show(_NEWS.get(query.get("news", ""), ""))

    def do_POST(self) -> None:
        self._act(self.path.removeprefix("/"), {})

    @property
    def _user_id(self) -> str:
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("customer")
        return cookie.value if cookie else ""

    def _act(self, action: str, query: dict[str, str]) -> None:
        recommender, user = self.server.recommender, {"user_id": self._user_id}
        try:
            if action == "connect":
                body = user | {"return_to": self.server.url + RETURN_PATH}
                location = call(recommender, "POST", "connections/start", body)["url"]
            elif action == "finish":
                outcome = call(recommender, "POST", "connections/finish", query | user)["outcome"]
                location = f"/?news={outcome}"
            else:
                call(recommender, "DELETE", "connections", **user)
                location = "/?news=disconnected"
        except StackError:
            location = "/?news=failed"
        self._send(303, {"Location": location})

    def _show(self, news: str) -> None:
        user_id = self._user_id or f"visitor-{secrets.token_hex(8)}"
        answer = get(self.server.recommender, "recommendations", user_id=user_id, n=6)
        action = "connect" if answer["social"] == "not_linked" else "disconnect"
        is_waiting = answer["social"] == "pending"
        page = _PAGE.format(
            refresh='<meta http-equiv="refresh" content="1">' if is_waiting else "",
            news=f"{news} Your list is on its way." if is_waiting else news,
            action=action,
            button=action.capitalize(),
            books="".join(
                f"<li>{escape(each['title'])} <small>{escape(each['reason'])}</small>"
                for each in answer["items"]
            ),
            own_page=f"{self.server.provider_url}/connections/",
        )
        cookie = f"customer={user_id}; Path=/; HttpOnly; SameSite=Lax"
        self._send(200, {"Content-Type": "text/html; charset=utf-8", "Set-Cookie": cookie}, page)

    def _send(self, status: int, headers: dict[str, str], body: str = "") -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        # The browser may have moved on.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body.encode())


@contextmanager
def serving(recommender: dict[str, Any], provider_url: str) -> Iterator[str]:
    """Yields the shop's address. `recommender` is its entry in the stack's status."""
    with _Shop(("127.0.0.1", 0), _Visit) as shop:
        shop.recommender, shop.provider_url = recommender, provider_url
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        try:
            yield shop.url
        finally:
            shop.shutdown()
