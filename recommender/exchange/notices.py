"""Who has left, in both directions: members who unlink here, and targets who withdraw there."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef

from ppsr.exchange import identity, messages
from recommender.exchange import social_lists
from recommender.exchange.client import ProviderClient
from recommender.models import Epoch, Exchange, Member, User

# A provider that never stopped sending withdrawals would otherwise hold a worker for ever.
MOST_CALLS = 1000


@transaction.atomic
def note_unlinked(social_ids: Collection[str] | None = None) -> None:
    """Empties the rows of members whom no user links to any more, among those ids or all."""
    members = Member.objects.exclude(social_id="")
    if social_ids is not None:
        members = members.filter(social_id__in=social_ids)
    linked = User.objects.filter(social_id=OuterRef("social_id"))
    if members.filter(~Exists(linked)).update(social_id="", columns=[]):
        Epoch.objects.update(departures=F("departures") + 1)


def swap(client: ProviderClient) -> None:
    departed = Member.objects.filter(social_id="").order_by("pk")
    columns = departed.values_list("pk", "epoch__reference", "position", "epoch__state")
    last, dropped = 0, list[UUID]()
    for _ in range(MOST_CALLS):
        rows = list(columns.filter(pk__gt=last)[: messages.MOST_NOTICES])
        places = [(epoch, position) for _, epoch, position, _ in rows]
        reply = client.notify(messages.Notices(version=1, departed=places, dropped=dropped))
        identity.require_pinned(reply.signer, client.provider.fingerprint)
        # While an epoch is uploading, a chunk with the row may still be on its way.
        if told := [pk for pk, _, _, state in rows if state == Epoch.State.SERVING]:
            Member.objects.filter(pk__in=told).delete()
        if dropped := reply.exchanges:
            social_lists.refuse(Exchange.objects.filter(reference__in=dropped), "not_linked")
        elif len(rows) < messages.MOST_NOTICES:
            return
        last = rows[-1][0] if rows else last
