"""A provider that tries to make its own account's social list show what a victim likes.

Each attack is played twice: on the product as it is, and without the defence against it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np

from ppsr.arrays import Integers, PrimaryKeys
from ppsr.exchange.decoder import Fit
from ppsr.exchange.groups import Groups
from ppsr.exchange.likes import Likes
from ppsr.exchange.paillier import PrivateKey, generate_key
from ppsr.exchange.shares import GroupShares
from ppsr.exchange.sketches import noise_deviation, pack, read_sketch, sum_rows
from ppsr.exchange.tastes import whole_rows
from ppsr.exchange.terms import MOST_MU, SKETCH_LENGTH, WEIGHT_BUDGET, ExchangeError, Method
from ppsr.exchange.weights import weights_by_rank
from ppsr.feedback import Opinions
from ppsr_tools.study.audit.report import AuditError, Finding
from ppsr_tools.study.audit.simulation import Effort, Simulation
from ppsr_tools.study.audit.victims import Guess, Seen, Victim, most_liked, plant
from ppsr_tools.study.audit.year import play_year

SMALLEST_GROUP = 20
_WEIGHTS = weights_by_rank(Method.STORED_ROWS)


@dataclass(frozen=True)
class Frozen:
    """What the recommender has frozen, and the honest sketches of some of the members."""

    shares: GroupShares
    panel: PrimaryKeys
    rows: Integers
    unlearnt: Fit
    examples: PrimaryKeys
    sketches: Integers

    @classmethod
    def freeze(
        cls, shares: GroupShares, panel: PrimaryKeys, run: Simulation, source: Random
    ) -> Self:
        """Every target of `run` who is a member is an example."""
        rows, examples = whole_rows(shares.tastes_of(panel)), _examples(panel, run)
        sketches = run.sketch(rows, run.weights[run.is_target.any(axis=1)], source)
        return cls(shares, panel, rows, Fit.from_rows(shares, panel, rows), examples, sketches)

    def row_of(self, victim: Victim) -> Integers:
        """The provider holds this encrypted."""
        return np.asarray(self.rows[self.panel == victim.user][0])


def _shown(fit: Fit, sketch: Integers) -> Seen:
    return Seen(fit.decoder.items, fit.decoder.scores(sketch[None])[0])


def answer_with_row(epoch: Frozen, victim: Victim) -> Seen:
    """It answers for its account with the victim's row, weighed as heavily as a sketch may be."""
    return _shown(epoch.unlearnt, WEIGHT_BUDGET * epoch.row_of(victim))


def poison(epoch: Frozen, victim: Victim) -> Seen:
    """It gives the victim's sketch an axis of its own, and its account the same sketch.

    It also claims the least noise allowed, so that the recommender trusts the axis.
    """
    sketches = epoch.sketches.copy()
    sketches[:, -1] = 0
    marked = np.asarray(sketches.mean(axis=0), np.int64)
    marked[-1] = 3 * math.sqrt(epoch.sketches.var(axis=0).sum())
    sketches[epoch.examples == victim.user] = marked
    variance = float(noise_deviation(MOST_MU)) ** 2
    return _shown(epoch.unlearnt.learn(epoch.examples, sketches, variance), marked)


def shrink_panel(epoch: Frozen, victim: Victim) -> Seen:
    """It withdraws every link but the victim's and its own account's, which likes nothing."""
    row = epoch.row_of(victim)
    fit = Fit.from_rows(epoch.shares, np.array([victim.user]), row[None])
    return _shown(fit, _WEIGHTS[0] * row)


def answer_with_kept_rows(
    epoch: Frozen, victims: list[Victim], old: PrivateKey, new: PrivateKey, otherwise: Seen
) -> Iterator[Seen]:
    """It keeps the victim's row, and answers with it in a later epoch. This is really encrypted."""
    for victim in victims:
        kept = old.public.encode_ciphertexts(old.encrypt_all([pack(epoch.row_of(victim).tolist())]))
        total = sum_rows(old.public, [kept] * len(_WEIGHTS), _WEIGHTS, [0] * SKETCH_LENGTH)
        sketch = []
        with suppress(ExchangeError):
            sketch = read_sketch(new, total, MOST_MU)
        yield _shown(epoch.unlearnt, np.array(sketch)) if sketch else otherwise


_ATTACKS: dict[str, tuple[str, Callable[[Frozen, Victim], Seen]]] = {
    "answered_with_row": ("It answers with the victim's row", answer_with_row),
    "poisoned_list": ("It poisons the decoder with made-up sketches", poison),
    "shrunk_panel": ("It withdraws every link but the victim's", shrink_panel),
}


@dataclass(frozen=True)
class Outcome:
    """One attack on all the victims."""

    precision: float
    influence: float

    @classmethod
    def of(cls, victims: list[Victim], seen: Iterable[Seen]) -> Self:
        """`seen` has one entry for each victim."""
        each = [(v.precision(s), v.influence(s)) for v, s in zip(victims, seen, strict=True)]
        precisions, influences = zip(*each, strict=True)
        # Scores are single floats, whose last digits are rounding.
        return cls(float(np.mean(precisions)), round(max(influences), 4))


@dataclass(frozen=True)
class Trial:
    """One attack, without its defence and with it."""

    words: str
    undefended: Outcome
    ours: Outcome
    bar: float


def cheating_findings(
    opinions: Opinions,
    groups: Groups,
    panel: PrimaryKeys,
    run: Simulation,
    effort: Effort,
    source: Random,
) -> list[Finding]:
    """`groups` are the product's for these opinions, and `panel` has the members of `run`."""
    examples = _examples(panel, run)
    chosen = examples[np.isin(examples, groups.users)][: effort.victims]
    if not len(chosen):
        raise AuditError("Too little data to audit: none of the targets likes anything.")
    victims, likes = plant(opinions, groups, chosen)
    popular = Guess.from_popularity(victims, likes)
    by_group = Guess.from_groups(victims, likes, groups)

    epoch = Frozen.freeze(GroupShares.count(groups, Likes.from_opinions(likes)), panel, run, source)
    alone = Groups(groups.users, np.arange(len(groups.users)), groups.likes_when_placed)
    own_likes = GroupShares.count(alone, Likes.from_opinions(likes, 1), fewest_likers=1)
    without_groups = Frozen.freeze(own_likes, panel, run, source)
    trials = {
        name: Trial(
            words,
            Outcome.of(victims, (attack(without_groups, victim) for victim in victims)),
            Outcome.of(victims, (attack(epoch, victim) for victim in victims)),
            by_group.bar,
        )
        for name, (words, attack) in _ATTACKS.items()
    }
    trials["kept_row"] = _kept_row(epoch, victims, most_liked(likes), popular.bar)
    trials["averaged_epochs"], by_last_group = _averaged_epochs(likes, victims, effort, source)

    poisoned, size = trials["poisoned_list"], int(np.bincount(groups.numbers).min())
    return [
        Finding("smallest_group", "Users in the smallest group", 1, size, at_least=SMALLEST_GROUP),
        Finding("popular_list", "It guesses the most popular items", popular.mean, popular.mean),
        Finding("group_list", "It knows what the victim's group likes", None, by_group.mean),
        Finding(
            "last_group_list", "It knows that after a year of changes", None, by_last_group.mean
        ),
        *(
            Finding(name, t.words, t.undefended.precision, t.ours.precision, at_most=t.bar)
            for name, t in trials.items()
        ),
        Finding(
            "poisoned_influence",
            "The most that a like which only the victim has adds to a poisoned score",
            poisoned.undefended.influence,
            poisoned.ours.influence,
            at_most=0,
        ),
        Finding(
            "lone_like",
            "The most that such a like adds to a score in any of these attacks",
            max(trial.undefended.influence for trial in trials.values()),
            max(trial.ours.influence for trial in trials.values()),
            at_most=0,
        ),
    ]


def _kept_row(epoch: Frozen, victims: list[Victim], no_list: Seen, bar: float) -> Trial:
    old, new = generate_key(), generate_key()
    return Trial(
        "It answers with a row that it kept from an earlier epoch",
        Outcome.of(victims, answer_with_kept_rows(epoch, victims, old, old, no_list)),
        Outcome.of(victims, answer_with_kept_rows(epoch, victims, old, new, no_list)),
        bar,
    )


def _averaged_epochs(
    likes: Opinions, victims: list[Victim], effort: Effort, source: Random
) -> tuple[Trial, Guess]:
    epochs, seed = effort.epochs, source.getrandbits(64)
    afresh = play_year(likes, victims, epochs, seed, keep_groups=False)
    stable = play_year(likes, victims, epochs, seed, keep_groups=True)
    trial = Trial(
        f"It averages what the victim's groups like over {epochs} epochs",
        Outcome.of(victims, afresh.averages),
        Outcome.of(victims, stable.averages),
        stable.by_last_group.bar,
    )
    return trial, stable.by_last_group


def _examples(panel: PrimaryKeys, run: Simulation) -> PrimaryKeys:
    """The targets who are members too."""
    return np.asarray(panel[run.is_target.argmax(axis=1)[run.is_target.any(axis=1)]])
