"""The stand-in's HTTP server, its clock, and the ways in which it can fail."""

import json
import re
import threading
import time
from collections.abc import Callable
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from ppsr_tools.stand_in import api, oauth
from ppsr_tools.stand_in.limits import Limits
from ppsr_tools.stand_in.messages import Refusal, Reply, Request, as_html
from ppsr_tools.stand_in.world import World

_ROUTES: dict[str, Callable[..., Reply]] = {
    "GET /.well-known/oauth-authorization-server": oauth.metadata,
    "GET /oauth/authorize": oauth.ask,
    "POST /oauth/authorize": oauth.answer,
    "POST /oauth/token": oauth.issue,
    "POST /oauth/revoke": oauth.revoke,
    "POST /api/v1/apps": oauth.register,
    "GET /api/v1/apps/verify_credentials": api.verify_app,
    "GET /api/v1/accounts/verify_credentials": api.verify_account,
    "GET /api/v1/accounts/([^/]+)": api.account,
    "GET /api/v1/accounts/([^/]+)/following": api.following,
    "GET /api/v1/accounts/([^/]+)/statuses": api.statuses,
    "GET /api/v1/favourites": api.favourites,
}


class StandIn:
    """Serves on loopback inside a `with` block. By default it takes any free port."""

    def __init__(self, port: int = 0, host: str = "127.0.0.1") -> None:
        self.world = World()
        self.limits = Limits()
        self.requests: list[Request] = []
        # Replace it to move the time.
        self.clock: Callable[[], float] = time.time
        # While it is down, every request gets a proxy's error page.
        self.is_down = False
        # As in limited federation mode, where the API is only for members.
        self.is_members_only = False
        # Sees each request first. If it returns a reply, that is the answer.
        self.intercept: Callable[[Request], Reply | None] = lambda request: None
        self._lock = threading.Lock()
        self._http = _Server(self, host, port)
        self.url = f"http://{host}:{self._http.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request: Request) -> Reply:
        request.token = self.world.tokens.get(request.authorization.removeprefix("Bearer "))
        self.requests.append(request)
        reply = self.intercept(request)
        with self._lock:
            reply = reply or self._limited(request)
        request.status = reply.status
        return reply

    def _limited(self, request: Request) -> Reply:
        if self.is_down:
            return as_html("<h1>503 Service Unavailable</h1>", 503)
        is_allowed, headers = self.limits.count(request)
        try:
            if not is_allowed:
                raise Refusal(429, "Too many requests")
            reply = self._routed(request)
        except Refusal as refusal:
            reply = refusal.reply
        reply.headers |= headers
        return reply

    def _routed(self, request: Request) -> Reply:
        is_by_member = request.token and request.token.account
        is_reading = request.method == "GET" and request.path.startswith("/api/")
        if self.is_members_only and is_reading and not is_by_member:
            raise Refusal(401, "This method requires an authenticated user")
        for pattern, route in _ROUTES.items():
            found = re.fullmatch(f"{pattern}/?", f"{request.method} {request.path}")
            if found:
                return route(self.world, request, *found.groups())
        raise Refusal(404, "Not Found")


class _Server(ThreadingHTTPServer):
    def __init__(self, stand_in: StandIn, host: str, port: int) -> None:
        super().__init__((host, port), _Handler)
        self.stand_in = stand_in


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        stand_in, address = self.server.stand_in, urlsplit(self.path)
        request = Request(
            self.command,
            address.path,
            dict(parse_qsl(address.query)) | self._body(),
            self.headers.get("Authorization", ""),
            stand_in.url,
            stand_in.clock(),
        )
        reply = stand_in.answer(request)
        self.send_response_only(reply.status)
        date = formatdate(request.at, usegmt=True)
        for name, value in {
            "Date": date,
            "Content-Length": len(reply.body),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    def do_POST(self) -> None:
        self.do_GET()

    def _body(self) -> dict[str, str]:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.headers.get_content_type() != "application/json":
            return dict(parse_qsl(text))
        return {
            name: " ".join(value) if isinstance(value, list) else str(value)
            for name, value in json.loads(text or "{}").items()
        }
