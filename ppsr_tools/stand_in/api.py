"""The routes under /api/ that read an account."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from ppsr_tools.stand_in import entities
from ppsr_tools.stand_in.messages import Refusal, Reply, Request, as_json
from ppsr_tools.stand_in.world import PUBLIC, Account, Status, Token, World

Item = TypeVar("Item")


def verify_app(world: World, request: Request) -> Reply:
    return as_json(entities.app(_token(request).app))


def verify_account(world: World, request: Request) -> Reply:
    member = _member(request, "read:accounts", "profile")
    return as_json(entities.own_account(member, request.origin))


def account(world: World, request: Request, account_id: str) -> Reply:
    _viewer(request, "read:accounts")
    return as_json(entities.account(_account(world, account_id), request.origin))


def following(world: World, request: Request, account_id: str) -> Reply:
    _viewer(request, "read:accounts")
    owner = _account(world, account_id)
    return _page(request, {} if owner.is_suspended else owner.following, 40, entities.account)


def statuses(world: World, request: Request, account_id: str) -> Reply:
    """With their own token, the author also gets their private and direct posts."""
    viewer, owner = _viewer(request, "read:statuses"), _account(world, account_id)
    shown = {
        each: int(each.id)
        for each in owner.statuses
        if _exists(each) and (viewer is owner or each.visibility in PUBLIC)
    }
    return _page(request, shown, 20, entities.status)


def favourites(world: World, request: Request) -> Reply:
    member = _member(request, "read:favourites")
    shown = {each: number for each, number in member.favourites.items() if _exists(each)}
    return _page(request, shown, 20, entities.status)


def _exists(status: Status) -> bool:
    is_gone = status.is_deleted or status.account.is_suspended
    return not is_gone and (status.reblog is None or _exists(status.reblog))


def _account(world: World, account_id: str) -> Account:
    if account_id not in world.accounts:
        raise Refusal(404, "Record not found")
    return world.accounts[account_id]


def _token(request: Request, *scopes: str) -> Token:
    """The request's token, if it has one of the scopes."""
    if request.token is None:
        raise Refusal(401, "The access token is invalid")
    if request.token.account and request.token.account.is_suspended:
        raise Refusal(403, "Your login is currently disabled")
    if scopes and request.token.scopes.isdisjoint(["read", *scopes]):
        raise Refusal(403, "This action is outside the authorized scopes")
    return request.token


def _viewer(request: Request, scope: str) -> Account | None:
    """For a public route, which checks a token only if it is given one that it knows."""
    return _token(request, scope).account if request.token else None


def _member(request: Request, *scopes: str) -> Account:
    member = _token(request, *scopes).account
    if member is None:
        raise Refusal(422, "This method requires an authenticated user")
    if member.is_frozen:
        raise Refusal(403, "Your login is currently disabled")
    return member


def _page(
    request: Request,
    numbered: Mapping[Item, int],
    default_size: int,
    entity: Callable[[Item, str], entities.Entity],
) -> Reply:
    """The newest items below `max_id`. Only a full page has a link to the next."""
    size = min(int(request.parameters.get("limit", default_size)), 2 * default_size)
    below = int(request.parameters.get("max_id", 2**63))
    above = int(request.parameters.get("since_id", 0))
    items = [item for item, number in reversed([*numbered.items()]) if above < number < below]
    items = items[:size]
    reply = as_json([entity(item, request.origin) for item in items])
    if items:
        address = f"{request.origin}{request.path}?limit={size}"
        links = [f'<{address}&since_id={numbered[items[0]]}>; rel="prev"']
        if len(items) == size:
            links.insert(0, f'<{address}&max_id={numbered[items[-1]]}>; rel="next"')
        reply.headers["Link"] = ", ".join(links)
    return reply
