"""The audit of a federation: can another member tell whether a person is among a member's users?

The attacker is as strong as the guarantee allows for. They read the codes, and know every like and
feature of the person and of all the member's other users. So they can subtract the others exactly,
and are left with noise, or with noise and that person. The likelihood ratio between those two is
the most powerful test that there is, by the lemma of Neyman and Pearson.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import numpy as np
from django.conf import settings
from sklearn.metrics import roc_auc_score

from ppsr.arrays import Floats, Integers, Mask
from ppsr.federation import extraction, privacy
from ppsr.federation.codes import Codes, group_positions, positions
from ppsr.federation.data import CodedData
from ppsr.federation.extraction import Contributions
from ppsr.federation.terms import MOST_DEPTH
from ppsr.federation.upload import Cohort
from ppsr_tools.study.audit.report import AuditError, Finding, Section
from ppsr_tools.study.federation.members import read_members, study_keys

TRIALS = 4
ROUNDS = 5
# The share of the people in a member's files who play strangers, and of those who are "heaviest".
STRANGERS = 0.25
HEAVIEST = 0.1
FEWEST_PEOPLE = 50
# An AUC fails if it is over the bound by this many standard errors.
STANDARD_ERRORS = 2.5


def audit_federation(folder: Path, features: str | None, seed: int) -> list[Section]:
    terms, services = read_members(folder, features)
    mu = settings.PPSR_FEDERATION_MU
    findings: list[Finding] = []
    for name, service in services.items():
        people = CodedData.of(service.member, terms, study_keys(name, seed))
        if people.users >= FEWEST_PEOPLE:
            findings += _findings(name, people, mu, seed)
    if not findings:
        raise AuditError(f"No member has {FEWEST_PEOPLE} users who like something.")
    note = (
        "The attacker is a member who knows the likes and features of the person, and of every "
        f"other user. An AUC of 0.5 is chance, and μ = {mu:g} allows {privacy.best_auc(mu):.3f}. "
        "Each bar adds the sampling error to that. Users keep arriving during the five rounds."
    )
    title = "Whether a known person is among a member's users"
    return [Section(title, "Without noise", findings, [note])]


def _findings(name: str, people: CodedData, mu: float, seed: int) -> Iterator[Finding]:
    random, source = np.random.default_rng(seed), Random(seed)
    likes = people.likes.sum(axis=1)
    is_heavy = np.tile(likes >= np.quantile(likes, 1 - HEAVIEST), TRIALS)
    for rounds, key, when in ((1, "", "one round"), (ROUNDS, "_later", "five rounds")):
        is_user = [random.random(people.users) >= STRANGERS for _ in range(TRIALS)]
        # About half are there for the first round, and the others come before one of the rest.
        arrival = random.integers(1 - rounds, rounds, people.users).clip(0)
        plain, noisy = (
            np.concatenate([_attack(people, each, arrival, mu, noise, source) for each in is_user])
            for noise in (_no_noise, privacy.exact_noise(source))
        )
        everyone = np.ones(len(is_heavy), bool)
        for among, kind, who in ((everyone, "", "everyone"), (is_heavy, "_heavy", "the heaviest")):
            truth = np.concatenate(is_user)[among]
            if pairs := int(truth.sum()) * int((~truth).sum()):
                bar = privacy.best_auc(mu) + STANDARD_ERRORS * _error(len(truth), pairs)
                yield Finding(
                    f"membership_{name}{key}{kind}",
                    f"AUC for member {name} after {when}, {who}",
                    float(roc_auc_score(truth, plain[among])),
                    float(roc_auc_score(truth, noisy[among])),
                    at_most=bar,
                    # No AUC could fail a bar of 1.
                    enough_data=bar < 1,
                )


def _error(people: int, pairs: int) -> float:
    """The standard error of an AUC of 0.5, which is more than that of any higher one."""
    return math.sqrt((people + 1) / (12 * pairs))


def _no_noise(count: int, deviation: int) -> Sequence[int]:
    return [0] * count


def _attack(
    people: CodedData,
    is_user: Mask,
    arrival: Integers,
    mu: float,
    noise: privacy.Noise,
    source: Random,
) -> Floats:
    """Each person's log-likelihood ratio of being a user, over every cohort that the rounds draw.

    The first round always draws, since by chance even a tiny member's may.
    """
    ratios, counted_users = np.zeros(people.users), 0
    counted: list[Codes] = []
    threshold = source.random()
    for now in range(arrival.max() + 1):
        new = extraction.uncounted(people.only(np.flatnonzero(is_user & (arrival <= now))), counted)
        needed = privacy.users_needed(counted_users, mu)
        if now and not privacy.are_enough(
            new.users, needed, mu, fixed=Random(threshold), fresh=source
        ):
            continue
        cohort, threshold = extraction.draw_cohort(new, mu, noise), source.random()
        counted.append(new.user_digests)
        counted_users += cohort.users
        # A stranger is tested against the cohort that they would have been in.
        is_inside = np.isin(people.user_digests, new.user_digests)
        tested = np.flatnonzero(np.isin(arrival, arrival[is_inside]))
        ratios[tested] += _likelihood_ratios(cohort, people.only(tested), is_inside[tested])
    return ratios


def _likelihood_ratios(cohort: Cohort, people: CodedData, is_inside: Mask) -> Floats:
    """With r for the cohort less all the others, and c for the person: (r·c − c·c ÷ 2) ÷ σ²."""
    theirs, inside = Contributions(people), Contributions(people.only(np.flatnonzero(is_inside)))
    items = positions(people.items, cohort.items)
    groups = group_positions(people.groups, cohort.groups)
    core, popularity = items[cohort.core], cohort.item_likes[cohort.core].astype(float)
    likes, belongs = people.likes[:, items], people.belongs[:, groups]
    singles, weights, depths = belongs[:, cohort.is_single], theirs.weights(), theirs.depths()

    by_group, by_pair = inside.products(core, popularity, groups[cohort.is_single])
    group_rest, pair_rest = cohort.group_likes - by_group, cohort.pair_likes - by_pair
    with_groups, with_pairs, squares, fourths = np.zeros((4, people.users))
    for users, tastes in theirs.tastes(core, popularity):
        with_groups[users] = (singles[users] @ group_rest * tastes).sum(axis=1)
        with_pairs[users] = (tastes @ pair_rest * tastes).sum(axis=1)
        squares[users], fourths[users] = (tastes**2).sum(axis=1), (tastes**4).sum(axis=1)

    # For each part: c times the cohort less everyone who is inside, and c·c.
    parts = {
        "users": (cohort.users - is_inside.sum(), 1),
        "depth": (
            depths * (cohort.depth * cohort.users / MOST_DEPTH - inside.depths().sum()),
            depths**2,
        ),
        "group_sizes": (belongs @ (cohort.group_sizes - is_inside @ belongs), belongs.sum(axis=1)),
        "item_likes": (
            weights * (likes @ (cohort.item_likes - inside.item_likes()[items])),
            weights**2 * likes.sum(axis=1),
        ),
        "group_likes": (with_groups, squares * singles.sum(axis=1)),
        "pair_likes": (with_pairs, (squares**2 - fourths) / 2),
    }
    # The attacker subtracts only the others, so someone who is inside stays in what is left.
    return np.asarray(
        sum(
            (overlap + (is_inside - 0.5) * own) / cohort.noise[part] ** 2
            for part, (overlap, own) in parts.items()
        )
    )
