"""Each account's privacy budget with each partner: a sketch costs μ², and the costs add up."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from osn_provider.exchange import panels
from osn_provider.models import Charge, Partner
from ppsr.exchange.messages import Refusal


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


def refusal_of_everyone(partner: Partner) -> Refusal | None:
    """None unless μ is too large for even an unspent budget."""
    if partner.affords(partner.mu**2):
        return None
    return Refusal("budget_too_small", partner.cost_and_budget)


def _refusal(partner: Partner, charges: Sequence[Charge]) -> Refusal | None:
    """None if one more sketch fits. `charges` are oldest first."""
    total = sum(each.amount for each in charges) + partner.mu**2
    if partner.affords(total):
        return None
    if refusal := refusal_of_everyone(partner):
        return refusal
    for lapsing in charges:
        total -= lapsing.amount
        if partner.affords(total):
            break
    retry_at = lapsing.created_at + timedelta(days=partner.budget_days)
    detail = f"One target's budget is {partner.target_budget:g} in {partner.budget_days} days."
    return Refusal("target_budget", f"{detail} Ask again after {retry_at:%Y-%m-%d}.", retry_at)
