"""The data and settings under audit, and exchanges played on them by the product's own code."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.sparse import csc_array, csr_array

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.epoch import EpochConfig, freeze_panel, member_preferences
from ppsr.exchange.in_the_clear import exchange_in_the_clear
from ppsr.exchange.sketches import sketch_in_the_clear
from ppsr.exchange.terms import LIST_LENGTH, Method
from ppsr.exchange.weights import weigh
from ppsr.feedback import Opinions
from ppsr.similarity.graph import SocialGraph
from ppsr_tools.study.audit.report import AuditError

FEWEST_MEMBERS = 10
# The bars on what a party learns are set for a panel of about 1,400. In a much smaller one each
# member weighs in more of the exchanges, and more of any five members are friends.
FEWEST_MEMBERS_TO_JUDGE = 1000
# Targets × members is held densely, so a large panel is asked about fewer targets.
MOST_CELLS = 10_000_000
FEWEST_TARGETS = 200


@dataclass(frozen=True)
class Parties:
    """What the recommender holds (the first two) and what the provider holds."""

    opinions: Opinions
    # By user key.
    social_ids: Mapping[int, str]
    graph: SocialGraph
    # Positions in the graph, by social id.
    links: Mapping[str, int]


@dataclass(frozen=True)
class Settings:
    epoch: EpochConfig
    blinding: BlindingConfig
    list_length: int = LIST_LENGTH
    method: Method = Method.STORED_ROWS
    mu: float = 1.0


@dataclass(frozen=True)
class Effort:
    """How many times things are tried. Less is quicker, and the figures are less exact."""

    targets: int = 2000
    # For the cases that cost the most for each target.
    sampled_targets: int = 150
    plantings: int = 100
    plantings_for_every_target: int = 5
    encrypted_exchanges: int = 3
    # Whom a cheating provider aims at, and over how many epochs.
    victims: int = 300
    epochs: int = 52


@dataclass(frozen=True)
class Exchanges:
    """A row for each exchange. The first three have a column for each slot."""

    # What the provider decrypts, less the public offset.
    slots: Integers
    shuffles: Positions
    noise: Integers
    lists: list[list[int]]


@dataclass(frozen=True)
class Sketched:
    """The sketch exchange: a row for each member, and a sketch for each target."""

    rows: Integers
    sketches: Integers


@dataclass(frozen=True)
class Simulation:
    settings: Settings
    social_ids: list[str]
    # Members × candidates, as the epoch freezes them.
    preferences: csc_array
    # Members × every item that a member likes, which is what Algorithm 2 sums over.
    all_preferences: csr_array
    # The rest have a row for each target, in random order, and a column for each member.
    eligible: Mask
    is_target: Mask
    friends: Mask
    similarities: Floats
    weights: Integers

    @property
    def can_be_judged(self) -> bool:
        return bool(self.preferences.shape[0] >= FEWEST_MEMBERS_TO_JUDGE)

    def sketch(self, rows: Integers, weights: Integers, source: Random) -> Integers:
        """One sketch for each row of `weights`."""
        return np.array([sketch_in_the_clear(w, rows, self.settings.mu, source) for w in weights])

    def play(self, weights: Integers, source: Random) -> Exchanges:
        """One direct exchange for each row of `weights`."""
        blinding = self.settings.blinding
        slots, shuffles, noise = np.empty((3, len(weights), blinding.slots), dtype=np.int64)
        lists = []
        for row, weighed in enumerate(weights):
            seen = exchange_in_the_clear(
                weighed, self.preferences, blinding, source, self.settings.list_length
            )
            slots[row], shuffles[row] = seen.slots, seen.blinding.shuffle
            noise[row] = seen.blinding.noise
            lists.append(seen.columns)
        return Exchanges(slots - blinding.offset, shuffles, noise, lists)


def prepare(parties: Parties, settings: Settings, most_targets: int, source: Random) -> Simulation:
    """Freezes an epoch, and weighs its panel for a sample of the users whom both parties know."""
    opinions, social_ids, graph = parties.opinions, parties.social_ids, parties.graph
    largest = settings.blinding.largest_preference
    panel = freeze_panel(opinions, social_ids, largest, settings.epoch)
    members = np.array([parties.links.get(member, -1) for member in panel.social_ids], dtype=int)
    if (linked := np.count_nonzero(members >= 0)) < FEWEST_MEMBERS:
        raise AuditError(
            f"Too little data to audit: {linked} users have both feedback and a social_id that "
            f"the provider knows, and it takes {FEWEST_MEMBERS}."
        )
    everything = member_preferences(opinions, social_ids, largest)[2]
    if not everything.nnz:
        raise AuditError("Too little data to audit: no linked user likes anything.")
    if not panel.candidates and settings.method == Method.DIRECT:
        raise AuditError(
            f"Too little data to audit: no item is liked by {settings.epoch.min_likes} linked "
            "users, so there would be no exchange."
        )

    known = sorted({parties.links[id_] for id_ in social_ids.values() if id_ in parties.links})
    count = min(len(known), most_targets, max(FEWEST_TARGETS, MOST_CELLS // len(members)))
    targets = source.sample(known, count)
    is_target = members == np.array(targets)[:, None]
    eligible = (members >= 0) & ~is_target
    similarities = np.array([graph.similarities(target)[members] for target in targets]) * eligible
    return Simulation(
        settings=settings,
        social_ids=panel.social_ids,
        preferences=panel.preferences,
        all_preferences=everything,
        eligible=eligible,
        is_target=is_target,
        friends=np.array([np.isin(members, graph.tied_to(target)) for target in targets]),
        similarities=similarities,
        weights=np.array(
            [
                weigh(row, may, source, method=settings.method)
                for row, may in zip(similarities, eligible, strict=True)
            ]
        ),
    )


# Similarities are encrypted as fixed-point numbers, whose sums are exact.
_UNIT = 2**36


@dataclass(frozen=True)
class PaperExchange:
    # What the provider encrypts, by member.
    similarities: Integers
    # What it decrypts, by item: every degree, plus one mask.
    slots: Integers
    # What the recommender gets back: every item, best first.
    ranking: Positions


def play_paper(
    similarities: Floats, preferences: csr_array, rng: np.random.Generator
) -> PaperExchange:
    fixed = np.rint(similarities / (similarities.max() or 1) * _UNIT).astype(np.int64)
    slots = fixed @ preferences + rng.integers(2**60)
    return PaperExchange(fixed, slots, np.argsort(-slots, kind="stable"))
