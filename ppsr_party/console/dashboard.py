"""The first page. Each app adds its own cards, and an operator sees those that they may."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.text import capfirst

from ppsr_party.console import display
from ppsr_party.console.display import Card
from ppsr_party.console.lists import ConsoleAdmin, count_rows

Maker = Callable[[], Card]

_cards: list[tuple[int, str, Maker]] = []


def card(permission: str, *, position: int) -> Callable[[Maker], Maker]:
    def add(make: Maker) -> Maker:
        _cards.append((position, permission, make))
        return make

    return add


def contents(request: HttpRequest) -> dict[str, Any]:
    tiles = [
        {
            "title": capfirst(model._meta.verbose_name_plural),
            "size": count_rows(model._default_manager.all()),
            "url": display.url_of(model, "changelist"),
            "icon": each.menu.icon,
        }
        for model, each in admin.site._registry.items()
        if isinstance(each, ConsoleAdmin) and each.counted and each.has_view_permission(request)
    ]
    ordered = sorted(_cards, key=lambda entry: entry[0])
    cards = [make() for _, permission, make in ordered if request.user.has_perm(permission)]
    intro = "" if tiles or cards else "Your account has no permission for this page's figures."
    return {"tiles": tiles, "cards": cards, "intro": intro}
