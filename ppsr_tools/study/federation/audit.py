"""The audit of a federation: what another member learns of the users behind an upload.

That member can read the codes. It tries to recover a newcomer's likes from the difference between
two uploads, and to tell whether a person whose likes it knows is a user.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from sklearn.utils.extmath import randomized_svd

from ppsr.federation import noise
from ppsr.federation.codes import group_positions, positions
from ppsr.federation.data import CodedData
from ppsr.federation.estimates import Excess, spreads
from ppsr.federation.extraction import extract
from ppsr.federation.graph import fuse
from ppsr.federation.terms import MOST_CORE_ITEMS, SMALLEST_NOISY_GROUP, TURNOVER
from ppsr_tools.study.audit.report import AuditError, Finding, Section
from ppsr_tools.study.federation.members import read_members, study_keys

# How far to trust the groups' cells and the pairs' cells. The attacker gets the best of these.
TRUSTS = tuple(product((0, 0.5, 1), (0, 0.25, 1)))
REFINEMENTS = 4
# Keeps an exact cell from outweighing all the others.
EXACT_VARIANCE = 0.05


@dataclass(frozen=True)
class Change:
    """Counts before and after, along the first axis. Everybody is the last group."""

    # Positions in the member's holdings.
    items: np.ndarray
    groups: np.ndarray
    sizes: np.ndarray
    group_likes: np.ndarray
    pair_likes: np.ndarray
    is_noisy: bool

    @classmethod
    def uploaded(cls, before: CodedData, after: CodedData, random: np.random.Generator) -> Self:
        old, new = extract(before, random.bytes), extract(after, random.bytes)
        items = np.intersect1d(old.items[old.core], new.items[new.core])
        groups = old.groups[group_positions(new.groups, old.groups) >= 0]
        sizes, cells, pairs = [], [], []
        for upload in (old, new):
            columns = positions(upload.items[upload.core], items)
            rows = group_positions(upload.groups, groups)
            sizes.append(np.append(upload.group_sizes[rows], upload.users))
            everybody = upload.item_likes[upload.core]
            cells.append(np.vstack([upload.group_likes[rows], everybody])[:, columns])
            pairs.append((upload.pair_likes + upload.pair_likes.T)[np.ix_(columns, columns)])
        found = positions(after.items, items), group_positions(after.groups, groups)
        return cls(*found, np.array(sizes), np.array(cells), np.array(pairs), True)

    @classmethod
    def exact(cls, before: CodedData, after: CodedData) -> Self:
        items = np.argsort(-after.likes.sum(axis=0), kind="stable")[:MOST_CORE_ITEMS]
        sizes, cells, pairs = [], [], []
        for own in (before, after):
            likes = own.likes[:, items]
            sizes.append(np.append(own.belongs.sum(axis=0), own.users))
            cells.append(np.vstack([(own.belongs.T @ likes).toarray(), likes.sum(axis=0)]))
            pairs.append((likes.T @ likes).toarray())
        groups = np.arange(len(after.groups))
        return cls(items, groups, np.array(sizes), np.array(cells), np.array(pairs), False)

    def evidence(self, cells: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's growth beyond what the others who joined would add, and its precision.

        A cell that either upload dropped has no precision.
        """
        others = cells[0] * np.maximum(sizes[1] - sizes[0] - 1, 0) / np.maximum(sizes[0], 1)
        if self.is_noisy:
            precision = (cells.min(axis=0) > 0) / (2 * noise.VARIANCE + others)
        else:
            precision = 1 / (EXACT_VARIANCE + others)
        return (cells[1] - cells[0] - others).astype(np.float32), precision.astype(np.float32)


def recovered(change: Change, newcomers: CodedData) -> np.ndarray:
    """TRUSTS × newcomers: the share of each one's contributed likes that the guess gets right.

    The first row trusts neither kind of cell, and so guesses by popularity.
    """
    counts = newcomers.likes.sum(axis=1)
    truth = newcomers.likes[:, change.items].toarray()
    belongs = np.c_[newcomers.belongs[:, change.groups].toarray(), np.ones(len(counts))]
    popular = change.group_likes[0, -1] + 0.5
    shares = popular / popular.sum()
    prior = logit(np.clip(np.outer(counts, shares), 1e-6, 0.9)) + 1e-3 * shares

    growth, weights = change.evidence(change.group_likes, change.sizes[:, :, None])
    from_groups = belongs @ (weights * (growth - 0.5))
    growth, weights = change.evidence(change.pair_likes, change.sizes[:, -1])
    np.fill_diagonal(weights, 0)
    residuals = weights * growth

    hits = []
    for in_groups, in_pairs in TRUSTS:
        odds = start = prior + in_groups * from_groups
        for _ in range(REFINEMENTS if in_pairs else 0):
            chances = _scaled(expit(odds), counts)
            odds = start + in_pairs * (chances @ residuals - chances**2 @ weights / 2)
        guessed = np.argsort(np.argsort(-odds, axis=1), axis=1) < counts[:, None]
        hits.append((guessed * truth).sum(axis=1) / counts)
    return np.array(hits)


def _scaled(chances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So that they add up to about the known number of likes."""
    factors = counts / (chances.sum(axis=1) + 1e-9)
    return np.asarray(np.minimum(chances * factors[:, None], 1).astype(np.float32))


# How many directions of common taste are taken out first. The attacker gets the best of these.
RANKS = (0, 8, 32)


def detection(
    member: CodedData, outsiders: CodedData, random: np.random.Generator
) -> tuple[float, float]:
    """The AUC on exact counts, and on an upload.

    A member's own likes add one to every pair of them, beyond what common tastes explain. The
    attacker knows even which likes each person would contribute.
    """
    people = sparse.vstack([member.likes, outsiders.likes]).tocsr().astype(np.float32)
    is_member = np.arange(people.shape[0]) < member.users

    likes = member.likes.sum(axis=0)
    items = np.argsort(-likes, kind="stable")[:MOST_CORE_ITEMS]
    both = (member.likes[:, items].T @ member.likes[:, items]).toarray()
    excess = both - np.outer(likes[items], likes[items]) / member.users
    exact = _auc(excess, np.sqrt(likes[items] + 1), people[:, items], is_member)

    graph = fuse({"member": extract(member, random.bytes)})
    core = positions(member.items, graph.items[graph.core])
    return exact, _auc(Excess.of_pairs(graph).likes, spreads(graph), people[:, core], is_member)


def _auc(
    excess: np.ndarray, spread: np.ndarray, people: sparse.csr_array, is_member: np.ndarray
) -> float:
    scaled = (excess / np.outer(spread, spread)).astype(np.float32)
    np.fill_diagonal(scaled, 0)
    left, values, right = randomized_svd(scaled, min(max(RANKS), len(scaled)), random_state=0)
    weighed = people.multiply(1 / spread).tocsr()
    sizes = weighed.power(2).sum(axis=1) + 1e-9
    found = []
    for rank in RANKS:
        residual = scaled - (left[:, :rank] * values[:rank]) @ right[:rank]
        np.fill_diagonal(residual, 0)
        evidence = weighed.multiply(weighed @ residual).sum(axis=1) / sizes
        found.append(roc_auc_score(is_member, evidence))
    return float(max(found))


# By how many likes a user contributes.
LEVELS = {"light": (1, 19), "medium": (20, 49), "heavy": (50, 50)}
MOST_ADVANTAGE = 0.05
UPLOAD_PAIRS = 24
LONE_NEWCOMERS = 10
FEWEST_TO_JUDGE = 100
# So that a member can still upload without those who are set aside.
FEWEST_LEFT = 2 * SMALLEST_NOISY_GROUP
OUTSIDERS = 200
BASELINE = "Exact counts"


def audit_federation(folder: Path, features: str | None, seed: int) -> list[Section]:
    terms, services = read_members(folder, features)
    members = {
        name: CodedData.of(service.member, terms, study_keys(name, seed))
        for name, service in services.items()
    }
    random = np.random.default_rng(seed)
    large = [own for own in members.values() if own.users >= TURNOVER + FEWEST_LEFT]
    if not large:
        fewest = TURNOVER + FEWEST_LEFT
        raise AuditError(f"No member has the {fewest} users with likes that two uploads take.")
    return [_newcomers(large, random), _membership(members, random)]


def _newcomers(members: list[CodedData], random: np.random.Generator) -> Section:
    likes, exact, ours = [], [], []
    for turn in range(UPLOAD_PAIRS):
        after = members[turn % len(members)]
        users = random.permutation(after.users)
        joined, before = after.only(users[:TURNOVER]), after.only(users[TURNOVER:])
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
            f"{TURNOVER} users join between the two. The attacker is a member who knows "
            "the newcomer's features and number of likes."
        ],
    )


def _lone_newcomer(after: CodedData, random: np.random.Generator) -> Finding:
    """As in the paper, where each change is uploaded. Here no upload follows it."""
    shares = []
    for _ in range(LONE_NEWCOMERS):
        users = random.permutation(after.users)
        shares.append(recovered(Change.exact(after.only(users[1:]), after), after.only(users[:1])))
    found = float(np.hstack(shares).mean(axis=1).max())
    return Finding("lone_newcomer", "Share of likes recovered if only one user joins", found, None)


def _membership(members: Mapping[str, CodedData], random: np.random.Generator) -> Section:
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
