"""A member's view at one moment: its copy of the ledger, and its data if a duty needs them."""

from functools import cached_property

from federation.member import keys, selectors
from federation.member.client import HubClient
from federation.member.models import Membership
from ppsr.federation.data import Holdings, MemberData
from ppsr.federation.terms import Terms
from ppsr.federation.upload import Upload
from ppsr.ledger.state import Round
from workers.jobs import JobFailed


class Turn:
    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self.name = membership.name
        self.state = membership.state()

    @property
    def round(self) -> Round:
        assert self.state.round is not None
        return self.state.round

    @cached_property
    def hub(self) -> HubClient:
        return HubClient(self.membership, self.state)

    @cached_property
    def terms(self) -> Terms:
        return Terms.parse(self.state.genesis.terms)

    @cached_property
    def data(self) -> MemberData:
        return selectors.read_data(self.terms)

    def members_key(self, epoch: int | None = None) -> bytes | None:
        """By default the newest."""
        return keys.members_key(self.membership, self.state, epoch or len(self.state.epochs))

    def holdings(self, epoch: int | None = None) -> Holdings:
        if (shared := self.members_key(epoch)) is None:
            raise JobFailed("This member was sent a bad key. It makes a new one after the round.")
        return Holdings.of(self.data, self.terms, keys.with_own_secret(self.membership, shared))

    def download(self, digest: str) -> Upload:
        return Upload.decode(self.hub.file(digest, Upload.LIMIT))
