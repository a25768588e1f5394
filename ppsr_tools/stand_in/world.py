"""The stand-in's accounts, posts and tokens. Change them freely while it runs."""

import itertools
import secrets
from dataclasses import dataclass, field

PUBLIC = ("public", "unlisted")


@dataclass(eq=False)
class Account:
    id: str
    username: str
    # Each maps to a number that rises with time, and which Mastodon pages by.
    following: dict["Account", int] = field(default_factory=dict, repr=False)
    favourites: dict["Status", int] = field(default_factory=dict, repr=False)
    statuses: list["Status"] = field(default_factory=list, repr=False)
    # False for one that is only followed, like an account of another server.
    can_sign_in: bool = True
    is_suspended: bool = False
    # A frozen account cannot be used, but its profile stays.
    is_frozen: bool = False


@dataclass(eq=False)
class Status:
    id: str
    account: Account
    content: str
    visibility: str = "public"
    spoiler_text: str = ""
    reblog: "Status | None" = None
    is_deleted: bool = False


@dataclass(eq=False)
class App:
    name: str
    redirect_uris: list[str]
    scopes: frozenset[str]
    client_id: str = field(default_factory=secrets.token_urlsafe)
    client_secret: str = field(default_factory=secrets.token_urlsafe)


@dataclass(frozen=True)
class Token:
    app: App
    # None for the app's own token.
    account: Account | None
    scopes: frozenset[str]


@dataclass(frozen=True)
class Code:
    token: Token
    redirect_uri: str
    challenge: str
    expires_at: float


class World:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        # By client id, by the token's text and by the code's text.
        self.apps: dict[str, App] = {}
        self.tokens: dict[str, Token] = {}
        self.codes: dict[str, Code] = {}
        self._issued: dict[Token, str] = {}
        self._numbers = itertools.count(110_000_000_000_000_001)

    def add_account(self, username: str, *, id: str = "", can_sign_in: bool = True) -> Account:
        account = Account(id or str(next(self._numbers)), username, can_sign_in=can_sign_in)
        self.accounts[account.id] = account
        return account

    def follow(self, account: Account, *others: Account) -> None:
        """To unfollow, delete from `account.following`."""
        for other in others:
            account.following.setdefault(other, next(self._numbers))

    def post(self, account: Account, content: str, visibility: str = "public") -> Status:
        """The content is HTML. To edit or delete the post, set its fields."""
        account.statuses.append(Status(str(next(self._numbers)), account, content, visibility))
        return account.statuses[-1]

    def boost(self, account: Account, status: Status, visibility: str = "public") -> Status:
        boost = self.post(account, "", visibility)
        boost.reblog = status
        return boost

    def favourite(self, account: Account, *statuses: Status) -> None:
        """To take one back, delete it from `account.favourites`."""
        for status in statuses:
            account.favourites.setdefault(status, next(self._numbers))

    def add_app(self, name: str, redirect_uris: list[str], scopes: list[str]) -> App:
        app = App(name, redirect_uris, frozenset(scopes))
        self.apps[app.client_id] = app
        return app

    def issue(self, app: App, account: Account | None, scopes: frozenset[str] | None = None) -> str:
        """A token. Like Mastodon, it hands out the same one again until that is revoked."""
        token = Token(app, account, scopes or app.scopes)
        if self._issued.get(token) not in self.tokens:
            self._issued[token] = secrets.token_urlsafe()
            self.tokens[self._issued[token]] = token
        return self._issued[token]

    def revoke(self, account: Account) -> None:
        """What a member does under "Authorized apps"."""
        self.tokens = {text: each for text, each in self.tokens.items() if each.account != account}
