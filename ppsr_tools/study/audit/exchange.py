"""The audit of the exchange: its protections, then what each party learns in spite of them."""

from random import Random

import numpy as np

from ppsr_tools.study.audit.curious_provider import provider_findings
from ppsr_tools.study.audit.curious_recommender import recommender_findings
from ppsr_tools.study.audit.encrypted import encrypted_findings
from ppsr_tools.study.audit.protections import protection_findings
from ppsr_tools.study.audit.report import Section
from ppsr_tools.study.audit.simulation import (
    FEWEST_MEMBERS_TO_JUDGE,
    Effort,
    Parties,
    Settings,
    Simulation,
    play_paper,
    prepare,
)

_BASELINE = "Algorithm 2"
# Algorithm 2 ranks the whole catalogue, so on a large one it is played for fewer targets.
_MOST_RANKED = 2_500_000
_FEWEST_RANKINGS = 10


def audit_exchange(
    parties: Parties, settings: Settings, effort: Effort, seed: int
) -> list[Section]:
    source = Random(seed)
    rng = np.random.default_rng(source.getrandbits(64))
    run = prepare(parties, settings, effort.targets, source)
    played = run.play(run.weights, source)
    affordable = max(_FEWEST_RANKINGS, _MOST_RANKED // run.all_preferences.shape[1])
    paper = [
        play_paper(similarities, run.all_preferences, rng)
        for similarities in run.similarities[: min(effort.sampled_targets, affordable)]
    ]
    caveats = (
        []
        if run.can_be_judged
        else [
            f"The bars are for a panel of {FEWEST_MEMBERS_TO_JUDGE:,} or more. The figures are "
            "real all the same: a smaller panel hides its members less well."
        ]
    )
    return [
        Section(
            "Protections",
            _BASELINE,
            protection_findings(run, played, paper)
            + encrypted_findings(run, effort.encrypted_exchanges, source),
            [_scope(run)],
        ),
        Section(
            "What a curious provider learns",
            _BASELINE,
            provider_findings(run, played, paper, effort, rng),
            ["An AUC of 0.5 is chance.", *caveats],
        ),
        Section(
            "What a curious recommender learns",
            _BASELINE,
            recommender_findings(run, played, paper, effort, source),
            caveats,
        ),
    ]


def _scope(run: Simulation) -> str:
    (members, candidates), settings = run.preferences.shape, run.settings
    return (
        f"{members:,} panel members, {candidates:,} candidates, {len(run.weights):,} targets, "
        f"ε = {settings.blinding.epsilon:g}, lists of {settings.list_length}."
    )
