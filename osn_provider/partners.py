"""The recommenders that this provider serves."""

from osn_provider.models import Partner
from ppsr_api import credentials


class NoSuchPartner(Exception):
    pass


def add(*, name: str) -> str:
    """Creates the partner, or renews its credential. Returns the credential."""
    return credentials.renew(Partner.objects.filter(name=name).first() or Partner(name=name))


def named(name: str | None) -> Partner:
    """The name may be left out while there is only one partner."""
    partners = {partner.name: partner for partner in Partner.objects.order_by("name")}
    if name in partners:
        return partners[name]
    if not partners:
        raise NoSuchPartner("Links need a partner. Run `ppsr provider add-partner NAME`.")
    if name is None and len(partners) == 1:
        return next(iter(partners.values()))
    raise NoSuchPartner(f"Name the partner whose links these are: {', '.join(partners)}.")
