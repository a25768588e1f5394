"""Accounts, posts and apps as Mastodon's API gives them, with every field that it requires."""

from ppsr_tools.stand_in.world import Account, App, Status

Entity = dict[str, object]
_CREATED = "2024-01-01T00:00:00.000Z"


def account(of: Account, origin: str) -> Entity:
    pictures = ("avatar", "avatar_static", "header", "header_static")
    return {
        "id": of.id,
        "username": of.username,
        "acct": of.username,
        "display_name": "",
        "note": "",
        "url": f"{origin}/@{of.username}",
        "uri": f"{origin}/users/{of.username}",
        "created_at": _CREATED,
        "followers_count": 0,
        "following_count": len(of.following),
        "statuses_count": len(of.statuses),
        "emojis": [],
        "fields": [],
        **dict.fromkeys(pictures, f"{origin}/missing.png"),
        **dict.fromkeys(("bot", "group", "indexable", "locked"), False),
        **({"suspended": True} if of.is_suspended else {}),
    }


def own_account(of: Account, origin: str) -> Entity:
    source = {"privacy": "public", "sensitive": False, "indexable": False, "note": "", "fields": []}
    role = {"id": "-99", "name": "", "color": "", "permissions": "0", "highlighted": False}
    return account(of, origin) | {"source": source | {"follow_requests_count": 0}, "role": role}


def status(of: Status, origin: str) -> Entity:
    return {
        "id": of.id,
        "uri": f"{origin}/users/{of.account.username}/statuses/{of.id}",
        "created_at": _CREATED,
        "account": account(of.account, origin),
        "content": of.content,
        "spoiler_text": of.spoiler_text,
        "visibility": of.visibility,
        "sensitive": bool(of.spoiler_text),
        "reblog": status(of.reblog, origin) if of.reblog else None,
        **dict.fromkeys(("favourites_count", "reblogs_count", "replies_count"), 0),
        **dict.fromkeys(("emojis", "media_attachments", "mentions", "tags"), ()),
    }


def app(of: App) -> Entity:
    return {
        "id": "1",
        "name": of.name,
        "scopes": sorted(of.scopes),
        "redirect_uri": "\n".join(of.redirect_uris),
        "redirect_uris": of.redirect_uris,
        "vapid_key": "",
    }
