"""The vote on one upload, without a hub or a ledger."""

from ppsr.federation import challenges
from ppsr.federation.checks import check
from ppsr.federation.data import Holdings
from ppsr.federation.upload import Upload


def is_accepted(upload: Upload, voters: list[Holdings]) -> bool:
    """After a challenge, by more than two thirds of the voters and the source."""
    verdicts = [check(upload, own) for own in voters]
    if not all(verdict.accept for verdict in verdicts):
        cells = sorted({cell for verdict in verdicts for cell in verdict.cells})
        given = challenges.answer(upload, cells)
        verdicts = [challenges.judge(upload, cells, given, own) for own in voters]
    return 3 * (1 + sum(verdict.accept for verdict in verdicts)) > 2 * (1 + len(voters))
