"""Who has left, in both directions: members who unlink here, and targets who withdraw there."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from ppsr.exchange import identity, messages
from ppsr_party.records import revisions
from recommender.exchange.client import ProviderClient
from recommender.models import Epoch, Exchange, Member, User
from recommender.tables import PEOPLE

# A provider that never stopped sending withdrawals would otherwise hold a worker for ever.
MOST_CALLS = 1000


def note_unlinked(social_ids: Collection[str] | None = None) -> None:
    """Empties the rows of members whom no user links to any more, among those ids or all."""
    unlinked = Member.objects.filter(~Exists(User.objects.filter(social_id=OuterRef("social_id"))))
    remove_members(unlinked if social_ids is None else unlinked.filter(social_id__in=social_ids))


@transaction.atomic
def remove_members(members: QuerySet[Member]) -> None:
    if members.exclude(social_id="").update(social_id="", columns=[]):
        Epoch.objects.update(departures=F("departures") + 1)


def message(departed: list[tuple[UUID, int]], dropped: list[UUID]) -> messages.Notices:
    held = Epoch.objects.exclude(state=Epoch.State.REFUSED).values_list("reference", flat=True)
    return messages.Notices(version=1, epochs=list(held), departed=departed, dropped=dropped)


def swap(client: ProviderClient) -> None:
    departed = Member.objects.filter(social_id="").order_by("pk")
    columns = departed.values_list("pk", "epoch__reference", "position", "epoch__state")
    last, dropped = 0, list[UUID]()
    for _ in range(MOST_CALLS):
        rows = list(columns.filter(pk__gt=last)[: messages.MOST_NOTICES])
        places = [(epoch, position) for _, epoch, position, _ in rows]
        reply = client.notify(message(places, dropped))
        identity.require_pinned(reply.signer, client.provider.fingerprint)
        # While an epoch is uploading, a chunk with the row may still be on its way.
        if told := [pk for pk, _, _, state in rows if state == Epoch.State.SERVING]:
            Member.objects.filter(pk__in=told).delete()
        if dropped := reply.exchanges:
            _unlink(Exchange.objects.filter(reference__in=dropped))
        elif len(rows) < messages.MOST_NOTICES:
            return
        last = rows[-1][0] if rows else last


@transaction.atomic
def _unlink(withdrawn: QuerySet[Exchange]) -> None:
    """Their ids are forgotten too, or later panels and requests would still tell the provider."""
    social_ids = list(withdrawn.values_list("social_id", flat=True))
    User.objects.filter(social_id__in=social_ids).update(social_id="")
    Exchange.objects.filter(social_id__in=social_ids).delete()
    note_unlinked(social_ids)
    revisions.advance(PEOPLE)
