"""The ledger in words, for commands and the console."""

from collections.abc import Iterable

import msgspec

from ppsr.ledger import statements
from ppsr.ledger.state import State

SHORT_DIGEST = 12

_SENTENCES: dict[type, str] = {
    statements.Genesis: "The hub creates “{name}”, which shares {terms}.",
    statements.Invite: "{author} invites {member}.",
    statements.Join: "{author} joins.",
    statements.Leave: "{author} leaves.",
    statements.Expel: "{author} votes to expel {member}: {reason}",
    statements.Share: "{author} seals key {key_version} for {envelopes}.",
    statements.Upload: "{author} uploads {upload:.12}.",
    statements.Pass: "{author} uploads nothing. {reason}",
    statements.Ballot: "In the {phase}, {author} doubts {doubted}.",
    statements.Answer: "{author} answers its challenge.",
    statements.Endorsement: "{author} {verb} the fusion. {reason}",
    statements.Dispute: "{author} disputes upload {upload:.12}: {reason}",
    statements.Opening: "Round {round} opens with {members}.",
    statements.Cutoff: "The {phase} phase ends{without}.",
    statements.Challenge: "{member}'s upload is challenged by {doubters}.",
    statements.Decision: "{member}'s upload is {fate} (for: {yes}; against: {no}).",
    statements.Credit: "{member} earns {amount} credits.",
    statements.Penalty: "{member} forfeits {amount} of its deposit.",
    statements.Suspension: "{member} is suspended.",
    statements.Expulsion: "{member} is expelled, by the votes of {voters}.",
    statements.Fusion: "The hub fuses the uploads of {uploads}.",
    statements.Closing: "Round {round} closes: {outcome}.",
    statements.Rollback: "{member}'s upload {upload:.12} is rolled back, as {disputers} ask. "
    "Rounds that had fused it: {fused_in}.",
}


def short(digest: str) -> str:
    return digest[:SHORT_DIGEST]


def sentence(entry: statements.Entry) -> str:
    """What an entry says, from the template for its kind."""
    statement = entry.claim.statement
    words = {"author": entry.claim.author} | msgspec.structs.asdict(statement)
    words |= {name: _listed(each) for name, each in words.items() if isinstance(each, list | dict)}
    match statement:
        case statements.Ballot(votes=votes):
            words["doubted"] = _listed(source for source in votes if not votes[source].accept)
        case statements.Endorsement(agrees=agrees):
            words["verb"] = "endorses" if agrees else "refuses"
        case statements.Cutoff(absent=absent):
            words["without"] = f" without {_listed(absent)}" if absent else ""
        case statements.Rollback(fused_in=[]):
            words["fused_in"] = "none"
    return _SENTENCES[type(statement)].format(**words)


def round_report(entries: Iterable[statements.Entry]) -> str:
    """What was decided and why, without the routine."""
    lines = []
    for entry in entries:
        match statement := entry.claim.statement:
            case statements.Ballot():
                lines += [
                    f"  {statement.phase.capitalize()} of {entry.claim.author} against {source}: "
                    f"{vote.reason}"
                    for source, vote in statement.votes.items()
                    if not vote.accept
                ]
            case (
                statements.Cutoff(absent=[])
                | statements.Endorsement(agrees=True)
                | statements.Credit()
            ):
                pass
            case _:
                lines.append(sentence(entry))
    return "\n".join(lines)


def overview(state: State, cosigned_size: int) -> str:
    open_round = f", in its {state.round.phase} phase" if state.round else ""
    current = state.current_uploads
    lines = [
        f"Federation  {state.genesis.name} ({short(state.federation)})",
        f"Shares      {state.genesis.terms}",
        f"Ledger      {state.size:,} entries, of which {cosigned_size:,} are co-signed",
        f"Last round  {state.rounds or 'none'}{open_round}",
        "",
        f"{'Member':<16} {'Status':<10} Deposit  Credit  Current upload",
    ]
    lines += [
        f"{name:<16} {member.status:<10} {member.deposit:>7} {member.credit:>7}  "
        f"{short(current.get(name, 'none'))}"
        for name, member in state.members.items()
    ]
    return "\n".join(lines)


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names)) or "no one"
