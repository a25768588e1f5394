"""Keeps each social_id with one user, while a batch or a file may move it to another.

The database's constraint has the last word. This module says which row is at fault.
"""

from collections.abc import Iterable, Iterator

from django.db.models import CharField, Value
from django.db.models.functions import Cast, Concat

from ppsr_party.records.tables import BadField, Numbered, Refuse, Row, Table
from recommender.models import User

TAKEN = "already belongs to another user. To move it, clear theirs in the same batch or file"


def screen(table: Table, chunks: Iterable[Numbered], refuse: Refuse) -> Iterator[Numbered]:
    """A row whose id is taken waits until the end, since a later row may give that id up."""
    waiting: dict[str, tuple[int, Row]] = {}
    for chunk in chunks:
        rows = []
        for number, row in chunk:
            if earlier := waiting.pop(row["external_id"], None):
                rows.append(
                    (number if "social_id" in row else earlier[0], table.merged(earlier[1], row))
                )
            else:
                rows.append((number, row))
        free, taken = _split(rows)
        waiting |= {row["external_id"]: (number, row) for number, row in taken}
        yield free
    free, taken = _split(list(waiting.values()))
    for number, _ in taken:
        refuse(number, BadField("social_id", TAKEN))
    if free:
        yield free


def _split(rows: Numbered) -> tuple[Numbered, Numbered]:
    """The rows that can be written together now, and those whose id is taken."""
    losers = _losers(_sent(row for _, row in rows))
    free = [(number, row) for number, row in rows if row["external_id"] not in losers]
    taken = [(number, row) for number, row in rows if row["external_id"] in losers]
    return free, taken


def _losers(wanted: dict[str, str]) -> set[str]:
    """The users who cannot have the id that they want. The first to ask for a free one wins."""
    if not any(wanted.values()):
        return set()
    stored = User.objects.filter(social_id__in=set(wanted.values()) - {""})
    holder_of = dict(stored.values_list("social_id", "external_id"))
    winner_of: dict[str, str] = {}
    losers = []
    for user, social_id in wanted.items():
        holder = holder_of.get(social_id)
        if not social_id or holder == user:
            continue
        is_kept = holder is not None and wanted.get(holder, social_id) == social_id
        if is_kept or social_id in winner_of:
            losers.append(user)
        else:
            winner_of[social_id] = user
    # A loser keeps their old id, so whoever was to take that over loses too, and joins this loop.
    held_by = {user: social_id for social_id, user in holder_of.items()}
    for user in losers:
        if held_by.get(user) in winner_of:
            losers.append(winner_of.pop(held_by[user]))
    return set(losers)


def release(rows: list[Row]) -> dict[str, str]:
    """Takes the old id from each user whom these rows give another, or none.

    Returns those ids, each with the user who had it.
    """
    sent = _sent(rows)
    if not sent:
        return {}
    linked = User.objects.exclude(social_id="")
    stored = linked.filter(external_id__in=list(sent)).values_list("external_id", "social_id")
    users = [user for user, old in stored if old != sent[user]]
    if not users:
        return {}
    changing = linked.filter(external_id__in=users)
    locked = changing.order_by("external_id").select_for_update(no_key=True)
    released = dict(locked.values_list("social_id", "external_id"))
    # The constraint is checked row by row, so ids that are swapped must be free first. Until the
    # rows are written, each user holds a stand-in, which no id can equal as it has a line break.
    changing.update(social_id=Concat(Value("\n"), Cast("pk", CharField())))
    return released


def _sent(rows: Iterable[Row]) -> dict[str, str]:
    return {row["external_id"]: row["social_id"] for row in rows if "social_id" in row}
