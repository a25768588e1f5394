"""Each account's privacy budget with each partner: a sketch costs μ², and the costs add up."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from osn_provider.exchange import panels
from osn_provider.models import Charge, Partner
from ppsr.exchange.messages import Refusal

# Rounding must not refuse the last sketch that fits.
_ROUNDING = 1 + 1e-9


def counted(partner: Partner) -> QuerySet[Charge]:
    """The charges within the budget's period."""
    since = timezone.now() - timedelta(days=partner.budget_days)
    return Charge.objects.filter(partner=partner.name, created_at__gt=since)


def charge(partner: Partner, account_ids: Sequence[str]) -> list[Refusal | None]:
    """Charges each account that can afford a sketch, and refuses the rest. Needs a transaction."""
    panels.lock(partner)
    spent: dict[str, list[Charge]] = defaultdict(list)
    for each in counted(partner).filter(account_id__in=account_ids).order_by("created_at"):
        spent[each.account_id].append(each)
    refusals, new, now = [], [], timezone.now()
    for account_id in account_ids:
        refusals.append(refusal := _refusal(partner, spent[account_id]))
        if refusal is None:
            new.append(
                Charge(
                    partner=partner.name,
                    account_id=account_id,
                    amount=partner.mu**2,
                    created_at=now,
                )
            )
            spent[account_id].append(new[-1])
    Charge.objects.bulk_create(new)
    return refusals


def _refusal(partner: Partner, charges: Sequence[Charge]) -> Refusal | None:
    """None if one more sketch fits. `charges` are oldest first."""
    excess = (
        sum(each.amount for each in charges) + partner.mu**2 - partner.target_budget * _ROUNDING
    )
    if excess <= 0:
        return None
    detail = f"One target's budget is {partner.target_budget:g} in {partner.budget_days} days"
    for each in charges:
        if (excess := excess - each.amount) <= 0:
            retry_at: datetime = each.created_at + timedelta(days=partner.budget_days)
            return Refusal(
                "target_budget", f"{detail}. Ask again after {retry_at:%Y-%m-%d}.", retry_at
            )
    return Refusal("target_budget", f"{detail}, which is less than one sketch costs.")
