"""The audit of a federation: what another member learns of the users behind an upload."""

from collections.abc import Mapping

import numpy as np

from ppsr.federation import terms
from ppsr.federation.data import Holdings
from ppsr_tools.study.audit.report import AuditError, Finding, Section
from ppsr_tools.study.federation.membership import detection
from ppsr_tools.study.federation.newcomers import Change, recovered

# By how many likes a user contributes.
LEVELS = {"light": (1, 19), "medium": (20, 49), "heavy": (50, 50)}
MOST_ADVANTAGE = 0.05
UPLOAD_PAIRS = 24
LONE_NEWCOMERS = 10
FEWEST_TO_JUDGE = 100
# So that a member can still upload without those who are set aside.
FEWEST_LEFT = 2 * terms.SMALLEST_NOISY_GROUP
OUTSIDERS = 200
BASELINE = "Exact counts"


def audit_federation(members: Mapping[str, Holdings], seed: int) -> list[Section]:
    random = np.random.default_rng(seed)
    large = [own for own in members.values() if own.users >= terms.TURNOVER + FEWEST_LEFT]
    if not large:
        fewest = terms.TURNOVER + FEWEST_LEFT
        raise AuditError(f"No member has the {fewest} users with likes that two uploads take.")
    return [_newcomers(large, random), _membership(members, random)]


def _newcomers(members: list[Holdings], random: np.random.Generator) -> Section:
    likes, exact, ours = [], [], []
    for turn in range(UPLOAD_PAIRS):
        after = members[turn % len(members)]
        users = random.permutation(after.users)
        joined, before = after.only(users[: terms.TURNOVER]), after.only(users[terms.TURNOVER :])
        likes.append(joined.likes.sum(axis=1))
        exact.append(recovered(Change.exact(before, after), joined))
        ours.append(recovered(Change.uploaded(before, after, random), joined))
    counts, on_exact, on_ours = np.hstack(likes), np.hstack(exact), np.hstack(ours)

    findings = [_lone_newcomer(members[0], random)]
    for level, (fewest, most) in LEVELS.items():
        if (chosen := (counts >= fewest) & (counts <= most)).any():
            plain, noisy = (found[:, chosen].mean(axis=1) for found in (on_exact, on_ours))
            who = f"{fewest} to {most} likes" if fewest < most else f"{most} likes or more"
            findings += [
                Finding(
                    f"newcomer_recovered_{level}",
                    f"Share of likes recovered, {chosen.sum():,} newcomers with {who}",
                    float(plain.max()),
                    float(noisy.max()),
                ),
                Finding(
                    f"newcomer_advantage_{level}",
                    "  more than by guessing the most popular",
                    float(plain.max() - plain[0]),
                    float(noisy.max() - noisy[0]),
                    at_most=MOST_ADVANTAGE,
                    enough_data=bool(chosen.sum() >= FEWEST_TO_JUDGE),
                ),
            ]
    return Section(
        "A newcomer's likes, from two successive uploads",
        BASELINE,
        findings,
        [
            f"{terms.TURNOVER} users join between the two. The attacker is a member who knows "
            "the newcomer's features and number of likes."
        ],
    )


def _lone_newcomer(after: Holdings, random: np.random.Generator) -> Finding:
    """As in the paper, where each change is uploaded. Here no upload follows it."""
    shares = []
    for _ in range(LONE_NEWCOMERS):
        users = random.permutation(after.users)
        shares.append(recovered(Change.exact(after.only(users[1:]), after), after.only(users[:1])))
    found = float(np.hstack(shares).mean(axis=1).max())
    return Finding("lone_newcomer", "Share of likes recovered if only one user joins", found, None)


def _membership(members: Mapping[str, Holdings], random: np.random.Generator) -> Section:
    findings = []
    for name, own in members.items():
        if (aside := min(OUTSIDERS, own.users // 4, own.users - FEWEST_LEFT)) > 0:
            users = random.permutation(own.users)
            findings.append(
                Finding(
                    f"membership_{name}",
                    f"AUC for member {name}, with {own.users - aside:,} users",
                    *detection(own.only(users[aside:]), own.only(users[:aside]), random),
                )
            )
    return Section(
        "Whether a known person is among a member's users",
        BASELINE,
        findings,
        [
            "The attacker is a member who already knows the likes that the person would "
            "contribute. An AUC of 0.5 is chance. Uploads are noisy aggregates, not anonymous."
        ],
    )
