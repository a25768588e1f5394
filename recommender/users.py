"""Signing users up, and erasing or exporting one."""

from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from ppsr_party.privacy import people
from ppsr_party.records import revisions, store
from ppsr_party.records.tables import BadField
from recommender.exchange import epochs, social_lists
from recommender.models import Answer, Erasure, Exchange, Fact, Item, Member, User
from recommender.tables import FACTS, PEOPLE, TABLES, USERS
from workers.models import Priority

# For other apps that keep something about users. Sent with `user_ids`, in the same transaction.
erased = Signal()


@transaction.atomic
def sign_up(records: list[Any]) -> store.Outcome:
    """Stores the users, and starts an exchange for each one who is sent with a link."""
    relinked = User.objects.filter(external_id__in=_sent_with_link(records))
    old_links = list(relinked.exclude(social_id="").values_list("social_id", flat=True))
    outcome = store.write_records(USERS, records)
    if old_links:
        epochs.note_unlinked(old_links)
    # One person signing up is waiting. A large batch is an import.
    priority = Priority.USER_WAITING if len(records) <= 10 else Priority.BACKLOG
    social_lists.request(relinked, priority, insist=True)
    return outcome


def _sent_with_link(records: list[Any]) -> list[str]:
    try:
        return [row["external_id"] for row in map(USERS.clean, records) if "social_id" in row]
    except BadField:
        return []  # The store refuses the batch, and names every bad row.


@transaction.atomic
def erase(users: QuerySet[User]) -> int:
    """Their rows, lists and place in the panel go now. `retention` sees to the models."""
    links = dict(users.values_list("external_id", "social_id"))
    if count := people.erase(USERS, users):
        # A member that another user shares holds both users' preferences, so it goes too.
        epochs.remove_members(Member.objects.filter(social_id__in=links.values()))
        store.delete(FACTS, _facts_about(links.keys()))
        erased.send(User, user_ids=links.keys())
        Erasure.objects.create(feedback_revision=revisions.current()[PEOPLE])
    return count


def _facts_about(user_ids: Collection[str]) -> QuerySet[Fact]:
    """In a fact, an id that is also an item's means the item."""
    items = Item.objects.filter(external_id__in=user_ids).values_list("external_id", flat=True)
    names = set(user_ids) - set(items)
    return Fact.objects.filter(Q(head__in=names) | Q(tail__in=names))


def export(user: User) -> dict[str, Any]:
    lists = Exchange.objects.filter(user=user).values_list("items", flat=True)
    answers = Answer.objects.filter(user=user).order_by("created_at")
    keys = {key for items in [*lists, *(a.items for a in answers)] for key in items or ()}
    names = dict(Item.objects.filter(pk__in=keys).values_list("pk", "external_id"))

    def named(items: list[int] | None) -> list[str]:
        return [names[key] for key in items or () if key in names]

    return people.export(TABLES, user) | {
        "facts": list(FACTS.records(FACTS.select(_facts_about([user.external_id])))),
        "in_panel": Member.objects.filter(social_id=user.social_id).exclude(social_id="").exists(),
        "panel_row": Member.objects.filter(social_id=user.social_id)
        .exclude(social_id="")
        .values_list("row", flat=True)
        .last(),
        "sketch": Exchange.objects.filter(user=user).values_list("sketch", flat=True).first(),
        "social_list": named(lists.first()),
        "answers": [
            {"answer_id": a.pk, "at": a.created_at, "route": a.route, "items": named(a.items)}
            for a in answers
        ],
    }
