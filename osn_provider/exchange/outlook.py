"""Tells a partner what would be refused, so that it need not find out by trying."""

from uuid import UUID

from django.db.models import Model, QuerySet

from osn_provider.exchange import budgets, panels
from osn_provider.models import Epoch, Partner
from ppsr.exchange.messages import Offer, Refusal
from ppsr.exchange.terms import Method
from ppsr_party.api.problems import Problem


def refusal_of(partner: Partner, about: UUID | Offer) -> Refusal | None:
    """Why that offer, or any exchange on the epoch with that reference, would be refused now."""
    try:
        if isinstance(about, Offer):
            panels.check_method(partner, about.method)
            panels.check_size(partner, about.method, about.panel_size, about.modulus)
            _require_enough(partner, partner.link_set.all())
            return None
        epochs = partner.epoch_set.filter(reference=about, state=Epoch.State.SERVING)
        if method := epochs.values_list("method", flat=True).first():
            panels.check_method(partner, method)
        epoch = panels.serving(partner, about, partner.allowed_method)
        _require_enough(partner, epoch.member_set.all())
    except Problem as problem:
        return Refusal(problem.code, str(problem))
    return budgets.refusal_of_everyone(partner) if epoch.method == Method.STORED_ROWS else None


def _require_enough(partner: Partner, consenting: QuerySet[Model]) -> None:
    # It stops counting once there are enough, since there may be a million.
    panels.require_room_to_hide(partner, consenting[: partner.members_needed].count())
