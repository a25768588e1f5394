"""What needs the attention of the provider's operator."""

from collections.abc import Iterator

from django.utils.timesince import timesince

from osn_provider import states
from osn_provider.admin.partners import ChangeLimits, Renew
from osn_provider.connections.models import ConsentPage
from osn_provider.models import Epoch, Partner
from osn_provider.states import PartnerState
from ppsr_party.console import attention
from ppsr_party.console.admin import refusals
from ppsr_party.console.attention import Concern, Step
from ppsr_party.console.counts import Kind
from ppsr_party.console.display import url_of
from ppsr_party.privacy.refusals import in_words
from workers.models import Queue

attention.queues.add(Queue.EXCHANGE)


@attention.check("osn_provider.view_partner")
def blocked_partners() -> Iterator[Concern]:
    """Revoking and pausing are the operator's own choice, so they raise no concern."""
    for partner in states.with_usage(Partner.objects.filter(revoked_at=None).order_by("name")):
        match states.of_partner(partner):
            case PartnerState.EXPIRED:
                yield Concern(
                    f"The agreement with {partner} has ended.",
                    "Its exchanges are refused. Extend the agreement, or revoke the partner.",
                    Step.to(ChangeLimits, partner),
                )
            case PartnerState.OUTDATED:
                yield Concern(
                    f"{partner} has pinned an identity that was replaced.",
                    "It runs no exchange until it has paired with a renewed credential.",
                    Step.to(Renew, partner),
                )
            case PartnerState.RENEWED:
                yield Concern(
                    f"{partner} has not paired with its new credential.",
                    "It runs no exchange and hears of no withdrawal until its operator has "
                    "entered it. If the credential was lost, renew it again.",
                    Step.to(Renew, partner),
                )
            case PartnerState.SILENT if partner.last_call_at:
                yield Concern(
                    f"{partner} has not called for {timesince(partner.last_call_at, depth=1)}.",
                    "It hears of no withdrawal meanwhile. Ask its operator, or revoke it if it "
                    "has unpaired.",
                    Step("See the partner", url_of(partner, "change", partner.pk)),
                )
            case PartnerState.UNAFFORDABLE:
                yield Concern(
                    f"The budget with {partner} is less than one sketch costs.",
                    f"{partner.cost_and_budget} Everyone is refused until you lower μ or raise it.",
                    Step.to(ChangeLimits, partner),
                )
            case PartnerState.SPENT:
                yield Concern(
                    f"{partner} has spent its quota.",
                    f"It may have {partner.exchanges_per_partner:,} exchanges in "
                    f"{partner.period_days} days. Further ones are refused.",
                    Step.to(ChangeLimits, partner),
                )


@attention.check("osn_provider.view_epoch")
def refused_epochs() -> Iterator[Concern]:
    """Those that were refused on their way in, and those that no longer meet the limits."""
    partners = {each.name: each for each in Partner.objects.filter(revoked_at=None)}
    # While members connect, a small panel is no fault. The card on connecting shows its progress.
    growing = ConsentPage.objects.values_list("partner__name", flat=True)
    for name, _, reason in refusals.unseen(Kind.EPOCH):
        if name in partners and not (reason == in_words("panel_too_small") and name in growing):
            yield Concern(
                f"An epoch of {name} was refused.",
                f"{reason}. If your limits are the cause, change them. The partner tries again "
                "by itself.",
                Step.to(ChangeLimits, partners[name]),
            )
    serving = Epoch.objects.filter(state=Epoch.State.SERVING, partner__revoked_at=None).defer(
        "modulus"
    )
    for epoch in states.with_members(serving):
        if reason := states.outside_limits(epoch):
            yield Concern(
                f"The epoch of {epoch.partner} no longer meets its limits.",
                f"{reason} Its exchanges are refused.",
                Step.to(ChangeLimits, epoch.partner),
            )
