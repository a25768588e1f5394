"""The last step of the funnel: a partner has had its first answer about a member who connected."""

from django.db import transaction
from django.db.models import QuerySet

from osn_provider.connections.models import Agreement
from osn_provider.models import Exchange, Partner
from ppsr_party.console import funnel


@transaction.atomic
def count(partner: Partner, answered: QuerySet[Exchange]) -> None:
    """Counts each target of those exchanges who agreed on the consent page, once for each link."""
    uncounted = Agreement.objects.filter(link__in=answered.values("link"), got_list=False)
    if people := uncounted.update(got_list=True):
        funnel.count(funnel.GOT_LIST, partner.name, people=people)
