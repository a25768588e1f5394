"""What an experiment's counts say, as the API and the console show it."""

from dataclasses import dataclass, replace
from datetime import datetime

from ppsr.experiments import comparison
from ppsr.experiments.comparison import Comparison, Estimate, Mean
from ppsr.experiments.outcomes import MEASURES, METRIC, REVENUE
from ppsr.experiments.totals import Sums, Totals
from recommender.scenarios import counting, sentences
from recommender.scenarios.models import Experiment


@dataclass(frozen=True)
class Figures:
    # The share of the users who did so at least once.
    click: Estimate
    cart: Estimate
    purchase: Estimate
    revenue_per_user: Mean


@dataclass(frozen=True)
class VariantResult(Figures):
    """Its own figures are of all that its users did after they were assigned."""

    name: str
    users: int
    holdout: bool
    metric: Mean
    credited: Figures
    # This variant's figure less the control's, with large revenues capped and each user's past
    # allowed for. None for the control, and until there is enough to go on.
    metric_gain: Estimate | None
    revenue_gain: Estimate | None


@dataclass(frozen=True)
class Findings:
    """For all of an experiment's users, or for its newcomers."""

    # Whether it earns more, and how much, in one sentence.
    earnings: str
    variants: list[VariantResult]
    # In the gains, nobody's revenue counts for more than this.
    revenue_cap: float | None


@dataclass(frozen=True)
class Result(Findings):
    name: str
    scenario: str
    metric: str
    lift: float
    started_at: datetime
    ended_at: datetime | None
    counted_at: datetime | None
    adopted: str | None
    winner: str | None
    # In all variants together, to find the planned lift.
    users_needed: int | None
    is_uneven: bool
    advice: str
    warnings: list[str]
    newcomers: Findings | None


def result_of(experiment: Experiment) -> Result:
    """From its last count."""
    counts = counting.stored(experiment)
    sums = counts.everyone.compared[METRIC]
    is_uneven = comparison.is_uneven(sums, experiment.shares)
    found = _compare(experiment, counts.everyone, METRIC)
    winner = None if found.winner is None or is_uneven else experiment.variants[found.winner]
    everyone = _findings(experiment, counts.everyone)
    newcomers = _findings(experiment, counts.newcomers) if counts.newcomers else None
    earnings, warnings = everyone.earnings, sentences.warnings(experiment, counts.everyone)
    if newcomers is None:
        earnings, warnings = sentences.ONLY_CREDITED, [sentences.JUDGED_BY_CREDIT]
    elif is_uneven:
        earnings = sentences.UNEVEN_EARNINGS
        newcomers = replace(newcomers, earnings=earnings)
    return Result(
        earnings=earnings,
        variants=everyone.variants,
        revenue_cap=everyone.revenue_cap,
        name=experiment.name,
        scenario=experiment.scenario.name,
        metric=experiment.metric,
        lift=experiment.lift,
        started_at=experiment.started_at,
        ended_at=experiment.ended_at,
        counted_at=experiment.counted_at,
        adopted=experiment.adopted or None,
        winner=winner["name"] if winner else None,
        users_needed=found.users_needed,
        is_uneven=is_uneven,
        advice=sentences.UNEVEN if is_uneven else sentences.advice(experiment, sums, found),
        warnings=warnings,
        newcomers=newcomers,
    )


def _compare(experiment: Experiment, totals: Totals, measure: str) -> Comparison:
    is_rate = measure == METRIC and experiment.metric != REVENUE
    return comparison.compare(
        totals.compared[measure], experiment.shares, experiment.lift, is_rate=is_rate
    )


def _findings(experiment: Experiment, totals: Totals) -> Findings:
    by_metric, by_revenue = (_compare(experiment, totals, each) for each in (METRIC, REVENUE))

    def figures(sums: dict[str, list[Sums]], place: int) -> Figures:
        click, cart, purchase, revenue = (sums[name][place] for name in MEASURES)
        return Figures(
            comparison.rate(click, experiment.lift),
            comparison.rate(cart, experiment.lift),
            comparison.rate(purchase, experiment.lift),
            comparison.mean(revenue, experiment.lift),
        )

    estimate = comparison.mean if experiment.metric == REVENUE else comparison.rate
    variants = [
        VariantResult(
            **vars(figures(totals.overall, place)),
            name=variant["name"],
            users=totals.overall[METRIC][place].users,
            holdout=variant.get("holdout", False),
            metric=Mean(**vars(estimate(totals.overall[METRIC][place], experiment.lift))),
            credited=figures(totals.credited, place),
            metric_gain=by_metric.differences.get((place, 0)),
            revenue_gain=by_revenue.differences.get((place, 0)),
        )
        for place, variant in enumerate(experiment.variants)
    ]
    earnings = sentences.earnings(experiment, totals.compared[REVENUE], by_revenue)
    return Findings(earnings, variants, totals.revenue_cap)
