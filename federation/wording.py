"""The ledger in words, for commands and the console."""

from collections.abc import Iterable

from ppsr.ledger import statements as said
from ppsr.ledger.state import State

SHORT_DIGEST = 12


def short(digest: str) -> str:
    return digest[:SHORT_DIGEST]


def sentence(entry: said.Entry) -> str:
    author = entry.claim.author
    match statement := entry.claim.statement:
        case said.Genesis():
            return f"The hub creates “{statement.name}”, which shares {statement.terms}."
        case said.Invite():
            return f"{author} invites {statement.member}."
        case said.Join():
            return f"{author} joins."
        case said.Leave():
            return f"{author} leaves."
        case said.Share():
            return f"{author} seals key {statement.epoch} for {_listed(statement.envelopes)}."
        case said.Upload():
            return f"{author} uploads {short(statement.upload)}."
        case said.Pass():
            return f"{author} uploads nothing. {statement.reason}"
        case said.Ballot():
            doubted = [source for source, vote in statement.votes.items() if not vote.accept]
            return f"In the {statement.phase}, {author} doubts {_listed(doubted)}."
        case said.Answer():
            return f"{author} answers its challenge."
        case said.Endorsement():
            verb = "endorses" if statement.agrees else "refuses"
            return f"{author} {verb} the fusion. {statement.reason}"
        case said.Dispute():
            return f"{author} disputes upload {short(statement.upload)}: {statement.reason}"
    return _ruling(statement)


def _ruling(statement: said.Statement) -> str:
    match statement:
        case said.Opening():
            return f"Round {statement.round} opens with {_listed(statement.members)}."
        case said.Cutoff():
            absent = f" without {_listed(statement.absent)}" if statement.absent else ""
            return f"The {statement.phase} phase ends{absent}."
        case said.Challenge():
            return f"{statement.member}'s upload is challenged by {_listed(statement.doubters)}."
        case said.Decision():
            tally = f"for: {_listed(statement.yes)}; against: {_listed(statement.no)}"
            return f"{statement.member}'s upload is {statement.fate} ({tally})."
        case said.Credit():
            return f"{statement.member} earns {statement.amount} credits."
        case said.Penalty():
            return f"{statement.member} forfeits {statement.amount} of its deposit."
        case said.Suspension():
            return f"{statement.member} is suspended."
        case said.Fusion():
            return f"The hub fuses the uploads of {_listed(statement.uploads)}."
        case said.Closing():
            return f"Round {statement.round} closes: {statement.outcome}."
        case said.Rollback():
            return (
                f"{statement.member}'s upload {short(statement.upload)} is rolled back, as "
                f"{_listed(statement.disputers)} ask. "
                f"Rounds that had fused it: {_listed(statement.fused_in, 'none')}."
            )
    raise TypeError(statement)


def round_report(entries: Iterable[said.Entry]) -> str:
    """What was decided and why, without the routine."""
    lines = []
    for entry in entries:
        match statement := entry.claim.statement:
            case said.Ballot():
                lines += [
                    f"  {statement.phase.capitalize()} of {entry.claim.author} against {source}: "
                    f"{vote.reason}"
                    for source, vote in statement.votes.items()
                    if not vote.accept
                ]
            case said.Cutoff(absent=[]) | said.Endorsement(agrees=True) | said.Credit():
                pass
            case _:
                lines.append(sentence(entry))
    return "\n".join(lines)


def overview(state: State, counted: int) -> str:
    open_round = f", in its {state.round.phase} phase" if state.round else ""
    standing = state.standing
    lines = [
        f"Federation  {state.genesis.name} ({short(state.federation)})",
        f"Shares      {state.genesis.terms}",
        f"Ledger      {state.size:,} entries, of which {counted:,} are co-signed",
        f"Last round  {state.rounds or 'none'}{open_round}",
        "",
        f"{'Member':<16} {'Status':<10} Deposit  Credit  Standing upload",
    ]
    lines += [
        f"{name:<16} {member.status:<10} {member.deposit:>7} {member.credit:>7}  "
        f"{short(standing.get(name, 'none'))}"
        for name, member in state.members.items()
    ]
    return "\n".join(lines)


def _listed(names: Iterable[object], empty: str = "no one") -> str:
    return ", ".join(map(str, names)) or empty
