"""What a page may ask of a list, and see of it."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request

from recommender.browser import allowances
from recommender.serving.newest import NEWEST
from recommender.serving.requests import Entry, ListRequest

# A shop shows these to everyone, as it does the titles.
ALWAYS_PUBLIC = ("categories",)
# A list counts as one row of an allowance, and as another for so many items.
ITEMS_IN_A_ROW = 20
# A later page is logged with all the items before it.
ROWS_FOR_A_CURSOR = 20


def admit(request: Request, lists: Sequence[ListRequest], grouped_by: Sequence[str] = ()) -> None:
    """Refuses lists that name anything private, and spends the page's allowance on the others."""
    for name in [*grouped_by, *(name for each in lists for name in _names_in(each))]:
        if not is_public(name):
            raise PermissionDenied(
                f"A page may not use {name[:100]!r}, which is not in PPSR_PUBLIC_ATTRIBUTES."
            )
    allowances.spend_rows(request, sum(map(_rows_of, lists)))


def is_public(name: str) -> bool:
    """Of an item's attribute or field, or a user's feature."""
    return name in ALWAYS_PUBLIC or name in settings.PPSR_PUBLIC_ATTRIBUTES


def _names_in(asked: ListRequest) -> list[str]:
    # A feature overrides the stored one, and so could steer a scenario's private condition.
    names = [*asked.fields, *(name for name, _ in asked.feature)]
    for condition in asked.attribute:
        names.append(condition.name)
        if condition.reference:
            names.append(condition.reference.name)
    return names


def _rows_of(asked: ListRequest) -> int:
    return 1 + asked.most_items // ITEMS_IN_A_ROW + (ROWS_FOR_A_CURSOR if asked.cursor else 0)


def score_at(place: int) -> float:
    """A true score would show the shop's sales, and change with what another user does."""
    return round(1 / (place + 1), 6)


def as_shown(entries: Sequence[Entry]) -> list[Entry]:
    """Without their true scores, or a date that is not public."""
    shown = [replace(entry, score=score_at(place)) for place, entry in enumerate(entries)]
    for entry in shown:
        if entry.source == NEWEST and not is_public("published"):
            entry.reason = "From the catalogue, the newest first"
    return shown
