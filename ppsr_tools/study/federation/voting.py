"""The vote on one upload, without a hub or a ledger."""

from ppsr.federation import challenges
from ppsr.federation.checks import check
from ppsr.federation.data import Holdings
from ppsr.federation.upload import Upload
from ppsr.ledger.state import is_quorum


def is_accepted(upload: Upload, voters: list[Holdings]) -> bool:
    """After a challenge, by more than two thirds of the voters and the source."""
    verdicts = [check(upload, own) for own in voters]
    if not all(verdict.accept for verdict in verdicts):
        cells = sorted({cell for verdict in verdicts for cell in verdict.cells})
        given = challenges.answer(upload, cells)
        verdicts = [challenges.judge(upload, cells, given, own) for own in voters]
    # The upload's source counts as one more voter, who is in favour.
    votes = [True, *(verdict.accept for verdict in verdicts)]
    return is_quorum([vote for vote in votes if vote], votes)
