"""The audit of the exchange: its protections, then what each party learns in spite of them."""

from random import Random

import numpy as np

from ppsr.exchange.epoch import panel_users
from ppsr.exchange.groups import FEWEST_USERS
from ppsr.exchange.shares import group
from ppsr.exchange.tastes import whole_rows
from ppsr.exchange.terms import Method
from ppsr_tools.study.audit import sketches
from ppsr_tools.study.audit.cheating_provider import cheating_findings
from ppsr_tools.study.audit.cheating_recommender import aimed_findings
from ppsr_tools.study.audit.curious_provider import provider_findings
from ppsr_tools.study.audit.curious_recommender import recommender_findings
from ppsr_tools.study.audit.encrypted import encrypted_findings
from ppsr_tools.study.audit.protections import protection_findings
from ppsr_tools.study.audit.report import AuditError, Section
from ppsr_tools.study.audit.simulation import (
    FEWEST_MEMBERS_TO_JUDGE,
    Effort,
    PaperExchange,
    Parties,
    Settings,
    Simulation,
    Sketched,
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
    if settings.method == Method.STORED_ROWS:
        return _sketch_sections(parties, run, paper, effort, caveats, source)
    played = run.play(run.weights, source)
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


def _sketch_sections(
    parties: Parties,
    run: Simulation,
    paper: list[PaperExchange],
    effort: Effort,
    caveats: list[str],
    source: Random,
) -> list[Section]:
    if (grouped := group(parties.opinions)) is None:
        raise AuditError(f"Too little data to audit: it takes {FEWEST_USERS} users with a like.")
    panel = panel_users(parties.opinions, parties.social_ids)
    rows = whole_rows(grouped.shares.tastes_of(panel))
    played = Sketched(rows, run.sketch(rows, run.weights, source))
    scope = f"{len(rows):,} panel members, {len(run.weights):,} targets, μ = {run.settings.mu:g}."
    return [
        Section(
            "Protections",
            _BASELINE,
            sketches.protection_findings(run, played),
            [scope, "The provider decrypts nothing, so a curious one sees only ciphertexts."],
        ),
        Section(
            "What a curious recommender learns",
            _BASELINE,
            sketches.recommender_findings(run, played, paper, effort.sampled_targets, source),
            caveats,
        ),
        Section(
            "A recommender that aims all its rows at one member",
            "No proofs",
            aimed_findings(run, source),
            ["An AUC of 0.5 is chance. The bars are the bounds at μ = 1."],
        ),
        Section(
            "A provider that cheats, and has an account at the recommender",
            "No defence",
            cheating_findings(parties.opinions, grouped.groups, panel, run, effort, source),
            [
                "It tries to make that account's list show what a victim likes. Each figure is the "
                "share of the top ten that the victim does like, unless it says otherwise.",
                "A pass means that it learns no more than what the victim's group likes. That is "
                "still a better guess than the most popular items.",
            ],
        ),
    ]


def _scope(run: Simulation) -> str:
    (members, candidates), settings = run.preferences.shape, run.settings
    return (
        f"{members:,} panel members, {candidates:,} candidates, {len(run.weights):,} targets, "
        f"ε = {settings.blinding.epsilon:g}, lists of {settings.list_length}."
    )
