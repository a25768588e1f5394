"""What a member's duties work from: its replica of the ledger, its keys and its records."""

from dataclasses import replace
from functools import cached_property

from django.conf import settings

from federation.member import keys
from federation.member.models import Membership
from federation.member.replication import HubClient
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item, MemberData
from ppsr.federation.terms import FederationError, Terms
from ppsr.federation.upload import Upload
from ppsr.feedback import Opinions
from ppsr.ledger.state import Round
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions
from recommender import models
from recommender.selectors import opinions_to_learn_from
from workers.jobs import JobFailed


def read_data(terms: Terms, opinions: Opinions | None = None) -> MemberData:
    """Of a user's features, only the agreed columns. A study may give the opinions, by key."""
    with revisions.snapshot():
        rows = models.User.objects.order_by("pk").values_list("pk", "external_id", "features")
        users = [
            (pk, name, {column: features.get(column) for column in terms.columns})
            for pk, name, features in rows.iterator()
        ]
        fields = ("pk", "external_id", "shared_id", "title", "hidden")
        items = list(models.Item.objects.order_by("pk").values_list(*fields))
        facts = list(models.Fact.objects.order_by("pk").values_list("head", "relation", "tail"))
        opinions = opinions or opinions_to_learn_from()
    return MemberData(
        user_ids=[name for _, name, _ in users],
        features=[features for _, _, features in users],
        items=[Item(*row[1:]) for row in items],
        opinions=replace(
            opinions,
            users=Vocabulary.of([row[0] for row in users]).positions(opinions.users),
            items=Vocabulary.of([row[0] for row in items]).positions(opinions.items),
        ),
        facts=facts,
        catalogue_relations=settings.PPSR_CATALOGUE_RELATIONS,
    )


class Context:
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
        return read_data(self.terms)

    def members_key(self, key_version: int | None = None) -> bytes | None:
        """By default the newest."""
        return keys.members_key(
            self.membership, self.state, key_version or len(self.state.key_versions)
        )

    def required_key(self, key_version: int | None = None) -> bytes:
        if (shared := self.members_key(key_version)) is None:
            raise JobFailed("This member was sent a bad key. It makes a new one after the round.")
        return shared

    def coding(self, key_version: int | None = None) -> Keys:
        """That version of the members' key, with this member's own secret."""
        return keys.with_own_secret(self.membership, self.required_key(key_version))

    def coded_data(self, key_version: int | None = None) -> CodedData:
        return CodedData.of(self.data, self.terms, self.coding(key_version))

    def is_outdated(self, digest: str) -> bool:
        """Whether that upload is of the first format, which is no longer read."""
        return self.state.upload_records[digest].format < Upload.VERSION

    def download(self, digest: str) -> Upload:
        if self.is_outdated(digest):
            raise FederationError("It holds an upload from before the upgrade.")
        return Upload.decode(self.hub.file(digest, Upload.LIMIT))
