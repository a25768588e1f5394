"""What this member would upload, in words. Nothing is sent, and no draw is used up."""

import secrets
from dataclasses import asdict

from federation.member import context, draws, keys
from federation.member.membership import explained
from federation.member.models import Membership
from ppsr.federation import extraction
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData
from ppsr.federation.preview import Preview, preview
from ppsr.federation.terms import TURNOVER, FederationError, Terms
from ppsr.federation.upload import Upload
from workers import jobs
from workers.jobs import JobFailed, Lease
from workers.models import Job, Queue

JOB = "preview upload"


@explained()
def terms_for(features: str) -> Terms:
    """Without `features`, those of the federation."""
    return Terms.parse(features or Membership.current().state().genesis.terms)


def make(terms: Terms) -> tuple[str, Preview]:
    """A note on the statistics, and the statistics."""
    earlier = draws.newest_first(terms)
    unused = Keys(secrets.token_bytes(), secrets.token_bytes())
    coding = keys.unseal(earlier[0].sealed_keys) if earlier else unused
    own = CodedData.of(context.read_data(terms), terms, coding)
    if draws.is_due(own):
        note = "The next round would upload this, with other noise."
        return note, preview(extraction.extract(own), own)
    note = f"This was drawn for an earlier round. It is kept until {TURNOVER} users come or go."
    return note, preview(Upload.decode(bytes(earlier[0].upload)), own)


def order(*, features: str) -> None:
    jobs.enqueue(JOB, queue=Queue.BATCH, features=str(terms_for(features)))


def prepare(lease: Lease, features: str) -> None:
    try:
        note, shown = make(Terms.parse(features))
    except FederationError as error:
        raise JobFailed(str(error)) from None
    with lease.finishing() as result:
        result |= asdict(shown) | {"note": note}


def latest() -> Job | None:
    return Job.objects.filter(kind=JOB).order_by("pk").last()
