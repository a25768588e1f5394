"""What would happen if a partner, or one of its epochs, were used now."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from django.db.models import (
    BinaryField,
    DurationField,
    ExpressionWrapper,
    Func,
    OuterRef,
    Prefetch,
    QuerySet,
    Subquery,
)
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast, Now
from django.utils import timezone

from osn_provider.exchange import budgets, panels
from osn_provider.models import Epoch, Exchange, Partner
from ppsr.exchange.terms import Method
from ppsr_party.api.problems import Problem
from ppsr_party.privacy.models import Key


class PartnerState(StrEnum):
    REVOKED = "revoked"
    EXPIRED = "expired"
    OUTDATED = "must pair again"
    PAUSED = "paused"
    NOT_CALLED = "has not called yet"
    RENEWED = "has not paired again"
    SILENT = "out of touch"
    UNAFFORDABLE = "budget too small"
    SPENT = "quota spent"
    NO_EPOCH = "no epoch yet"
    EPOCH_REFUSED = "epoch refused"
    ACTIVE = "active"


# A partner calls every minute.
LONGEST_SILENCE = timedelta(minutes=5)


def _identity() -> Subquery:
    keys = Key.objects.filter(purpose=Key.Purpose.IDENTITY).order_by("-pk")
    return Subquery(keys.values("fingerprint")[:1])


def with_usage(partners: QuerySet[Partner]) -> QuerySet[Partner]:
    """Adds what `of_partner` reads."""
    period = ExpressionWrapper(OuterRef("period_days") * timedelta(days=1), DurationField())
    recent = Exchange.objects.filter(partner=OuterRef("pk"), created_at__gt=Now() - period)
    serving = with_members(Epoch.objects.filter(state=Epoch.State.SERVING).defer("modulus"))
    return partners.prefetch_related(Prefetch("epoch_set", serving, to_attr="serving")).annotate(
        used=Subquery(recent.values(count=Func("partner", function="count"))),
        identity_now=_identity(),
    )


def of_partner(partner: Any) -> PartnerState:
    if bar := _barred(partner, partner.identity_now):
        return bar
    if partner.last_call_at is None:
        return PartnerState.NOT_CALLED
    if partner.renewed_at and partner.last_call_at < partner.renewed_at:
        return PartnerState.RENEWED
    if not partner.has_called_since(timezone.now() - LONGEST_SILENCE):
        return PartnerState.SILENT
    if partner.allowed_method == Method.STORED_ROWS and budgets.refusal_of_everyone(partner):
        return PartnerState.UNAFFORDABLE
    if partner.used >= partner.exchanges_per_partner:
        return PartnerState.SPENT
    if not partner.serving:
        return PartnerState.NO_EPOCH
    is_refused = any(outside_limits(epoch) for epoch in partner.serving)
    return PartnerState.EPOCH_REFUSED if is_refused else PartnerState.ACTIVE


def _barred(partner: Partner, identity: str | None) -> PartnerState | None:
    if partner.revoked_at:
        return PartnerState.REVOKED
    if partner.has_expired:
        return PartnerState.EXPIRED
    if partner.identity and partner.identity != identity:
        return PartnerState.OUTDATED
    return None if partner.exchanges_per_partner else PartnerState.PAUSED


# It stops counting once there are enough, since a panel may have a million.
_CONSENTING = """
    SELECT count(*) FROM (
        SELECT FROM osn_provider_member WHERE epoch_id = osn_provider_epoch.id LIMIT 1 + (
            SELECT smallest_panel FROM osn_provider_partner WHERE id = osn_provider_epoch.partner_id
        )
    ) AS members
"""


def with_members(epochs: QuerySet[Epoch]) -> QuerySet[Epoch]:
    """Adds what `why_unusable` reads, with the public key, which a list would otherwise defer."""
    return epochs.select_related("partner").annotate(
        consenting=RawSQL(_CONSENTING, ()),
        public_key=Cast("modulus", BinaryField()),
        identity_now=_identity(),
    )


@dataclass(frozen=True)
class PanelProgress:
    """How near a partner is to the smallest panel. Counting stops at `needed`."""

    needed: int
    linked: int
    # Of the members of the epoch that serves or is arriving, those who have a link.
    consenting: int


def panel_progress(partner: Partner) -> PanelProgress:
    """The figures that `panel_too_small` goes by."""
    needed = partner.members_needed
    epochs = with_members(partner.epoch_set.exclude(state=Epoch.State.REPLACED))
    consenting = max(epochs.values_list("consenting", flat=True), default=0)  # type: ignore[misc]
    return PanelProgress(needed, partner.link_set.all()[:needed].count(), consenting)


def why_unusable(epoch: Any) -> str:
    """Why an exchange on it, or its activation, would be refused. Empty if it would not."""
    if epoch.state == Epoch.State.REPLACED:
        return ""
    if epoch.state == Epoch.State.ARRIVING and epoch.refusal:
        return str(epoch.refusal)
    if bar := _barred(epoch.partner, epoch.identity_now):
        return f"Its partner's status is “{bar}”."
    return outside_limits(epoch)


def outside_limits(epoch: Any) -> str:
    partner = epoch.partner
    try:
        panels.check_method(partner, epoch.method)
        panels.check_size(partner, Method(epoch.method), epoch.panel_size, epoch.public_key)
        if len(epoch.received_chunks) >= epoch.chunks:
            panels.require_room_to_hide(partner, epoch.consenting)
    except Problem as refusal:
        return str(refusal)
    return ""
