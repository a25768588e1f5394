"""A real OpenID Connect server: Debian's Glewlwyd, on loopback and from a temporary folder."""

import json
import secrets
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from joserfc.jwk import RSAKey

from ppsr_tools.stack.addresses import free_port
from ppsr_tools.stack.program import Program
from tests.programs import find_program
from tests.services import Server

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
SHARED = Path("/usr/share/glewlwyd")
# The administrator whom that schema creates.
ADMINISTRATOR = {"username": "admin", "password": "password"}
PASSWORD = "every member's password"
COOKIE = "GLEWLWYD2_SESSION_ID"

CONFIGURATION = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/pages/"
static_files_mime_types=(
  {{extension=".html" mime_type="text/html"}},
  {{extension=".css" mime_type="text/css"}},
  {{extension=".js" mime_type="application/javascript"}},
  {{extension=".json" mime_type="application/json"}}
)
log_mode="console"
log_level="INFO"
cookie_secure=0
session_key="{cookie}"
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
plugin_module_path="/usr/lib/glewlwyd/plugin"
hash_algorithm="SHA512"
database={{type="sqlite3" path="{folder}/glewlwyd.db"}}
"""


class OpenIdServer:
    """Its `sub` is random. The claim `preferred_username` is the name given to `add_user`."""

    def __init__(self, url, server, administrator):
        self.url, self.issuer = url, f"{url}/api/oidc"
        self._administrator = administrator
        # `with openid.stopped():` is an outage.
        self.stopped = server.stopped

    def register(self, redirect_uri):
        """Returns a new client's id and secret."""
        client_id, secret = f"client-{secrets.token_hex(4)}", secrets.token_urlsafe(24)
        client = {
            "client_id": client_id,
            "name": "Recommendations",
            "confidential": True,
            "client_secret": secret,
            "redirect_uri": [redirect_uri],
            "authorization_type": ["code"],
            "token_endpoint_auth_method": ["client_secret_basic"],
        }
        self._add("client", client)
        return client_id, secret

    def add_user(self, username):
        self._add("user", {"username": username, "password": PASSWORD, "scope": ["openid"]})

    def sign_in(self, page, username):
        """From its login page, by keyboard alone, until the browser has left this server.

        A browser that has signed in before is asked only to continue.
        """
        proceed = page.get_by_title("Continue to client application")
        if not any(each["name"] == COOKIE for each in page.context.cookies(self.url)):
            page.locator("#username:focus").wait_for()
            page.keyboard.type(username)
            page.keyboard.press("Tab")
            page.keyboard.insert_text(PASSWORD)
            page.keyboard.press("Enter")
        proceed.wait_for()
        for _ in range(20):
            page.keyboard.press("Tab")
            if proceed.evaluate("button => button === document.activeElement"):
                break
        else:
            raise AssertionError("Tab does not reach the button Continue.")
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: not url.startswith(f"{self.url}/"))

    def _add(self, kind, fields):
        self._administrator.post(f"/api/{kind}/", json=fields).raise_for_status()

    def _offer_openid(self):
        key = RSAKey.generate_key(2048, {"alg": "RS256", "kid": "first"})
        parameters = {
            "iss": self.issuer,
            "jwks-private": json.dumps({"keys": [key.as_dict(private=True)]}),
            "jwks-show": True,
            "auth-type-code-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "oauth-as-iss-id": True,
            "claims": [
                {"name": "preferred_username", "user-property": "username", "mandatory": True}
            ],
        }
        plugin = {"module": "oidc", "name": "oidc", "display_name": "OpenID Connect"}
        self._add("mod/plugin", plugin | {"parameters": parameters})


@contextmanager
def running_openid_server(host="127.0.0.1"):
    """Yields an OpenIdServer. `host` is its name in addresses, which may also be localhost."""
    executable, port = find_program("glewlwyd"), free_port()
    url = f"http://{host}:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="ppsr-openid-") as name,
        httpx.Client(base_url=url, trust_env=False) as administrator,
    ):
        folder = Path(name)
        _fill(folder, CONFIGURATION.format(port=port, url=url, folder=folder, cookie=COOKIE))
        argv = [executable, f"--config-file={folder}/glewlwyd.conf"]
        log = folder / "glewlwyd.log"
        server = Server(Program("glewlwyd", argv, folder, log, is_ready=lambda: _answers(url)))
        try:
            server.start()
            administrator.post("/api/auth/", json=ADMINISTRATOR).raise_for_status()
            openid = OpenIdServer(url, server, administrator)
            openid._offer_openid()
            yield openid
        finally:
            server.stop()


def _fill(folder, configuration):
    (folder / "glewlwyd.conf").write_text(configuration)
    with closing(sqlite3.connect(folder / "glewlwyd.db")) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {SCHEMA.read_text()}")
    # Glewlwyd serves no symbolic link that leads out of its folder, and Debian's has many.
    shutil.copytree(SHARED / "webapp", folder / "pages", ignore=shutil.ignore_patterns("config.*"))
    shutil.copy(SHARED / "templates/config.json", folder / "pages")


def _answers(url):
    try:
        return httpx.get(f"{url}/config", trust_env=False).is_success
    except httpx.TransportError:
        return False
