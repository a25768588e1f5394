"""An experiment's result in words."""

from collections.abc import Sequence
from itertools import combinations

from django.utils.text import get_text_list

from ppsr.experiments.comparison import FEWEST_CONVERSIONS, FEWEST_USERS, Comparison
from ppsr.experiments.outcomes import CLICK, METRIC, REVENUE
from ppsr.experiments.totals import Sums, Totals
from recommender.scenarios.models import Experiment
from recommender.scenarios.rules import Rules, parse

UNEVEN = (
    "Do not trust these figures: the users are split more unevenly than chance explains. "
    "Check whether users of one variant are erased or merged more often, and start again."
)
UNEVEN_EARNINGS = "It cannot say which variant earns more, since its users are split unevenly."
ONLY_CREDITED = (
    "It cannot say which variant earned more, since the version of PPSR that ran it counted only "
    "what was credited to lists."
)
JUDGED_BY_CREDIT = "Its figures and any winner go by credit alone, which can mislead."
# The share of the users above which a rate has hardly any room to rise.
NEARLY_ALL = 0.8


def earnings(experiment: Experiment, revenue: Sequence[Sums], found: Comparison) -> str:
    """Sets the variant that has earned most against the holdout, or else against the control."""
    variants = experiment.variants
    base = next((place for place, each in enumerate(variants) if each.get("holdout")), 0)
    others = [place for place in range(len(variants)) if place != base]
    best = max(others, key=lambda place: revenue[place].mean)
    name = f"“{variants[best]['name']}”"
    rival = "showing no list" if variants[base].get("holdout") else f"“{variants[base]['name']}”"
    if not found.differences:
        return (
            f"It takes {FEWEST_USERS} users in each variant, and {FEWEST_CONVERSIONS} who have "
            "bought at a known price, to say whether one earns more."
        )

    gain, usual = found.differences[best, base], revenue[base].mean
    if gain.low <= 0 <= gain.high:
        return (
            f"It is not clear whether {name} earns more than {rival}: it earns between "
            f"{money(-gain.low)} less and {money(gain.high)} more for each user."
        )
    direction = "more" if gain.value > 0 else "less"
    least, most = sorted([abs(gain.low), abs(gain.high)])
    share = f"{abs(gain.value) / usual:.1%} " if usual > 0 else ""
    return (
        f"{name} earns {share}{direction} than {rival}: about {money(abs(gain.value))} for each "
        f"user, and between {money(least)} and {money(most)}."
    )


def advice(experiment: Experiment, metric: Sequence[Sums], found: Comparison) -> str:
    """Whether to wait or to decide, by the experiment's own metric."""
    decide, wait = ("", "It ended undecided.") if experiment.ended_at else ("Decide now. ", "Wait.")
    names = [f"“{variant['name']}”" for variant in experiment.variants]
    measure, lift = measure_of(experiment), f"{experiment.lift:.0%}"
    if found.winner is not None:
        rivals = [place for place in range(len(names)) if place != found.winner]
        second = max(rivals, key=lambda place: metric[place].mean)
        lead = found.differences[found.winner, second]
        if experiment.metric == REVENUE:
            size = f"{money(lead.low)} to {money(lead.high)}"
        else:
            size = f"{100 * lead.low:.2f} to {100 * lead.high:.2f} percentage points"
        is_holdout = experiment.variants[found.winner].get("holdout")
        step = (
            " Users do better without this list, so take it out of your app." if is_holdout else ""
        )
        return (
            f"{decide}{names[found.winner]} has the best {measure}. It is above that of "
            f"{names[second]} by {size}.{step}"
        )
    if len(found.tied) == len(names):
        return f"{decide}No variant changes the {measure} by as much as {lift}, so keep any."
    if found.tied:
        best = get_text_list([names[place] for place in found.tied], "and")
        return f"{decide}{best} have the best {measure}, within {lift} of each other."
    if found.users_needed is None:
        return f"{wait} Too few users have been served, or have acted, to compare the variants."
    users = sum(each.users for each in metric)
    is_any_behind = any(difference.low > 0 for difference in found.differences.values())
    doubt = "The lead of the best variant" if is_any_behind else "The difference"
    return (
        f"{wait} {doubt} so far could be chance. A change of {lift} in the {measure} would "
        f"usually show by {found.users_needed:,} users, and there are {users:,}."
    )


def warnings(experiment: Experiment, totals: Totals) -> list[str]:
    """What may not be as its owner meant it."""
    served = {
        each["name"]: None
        if each.get("holdout")
        else parse(experiment.rules | each["rules"], Rules)
        for each in experiment.variants
    }
    found = [
        f"“{one}” and “{other}” have the same rules, so they differ only by chance."
        for one, other in combinations(served, 2)
        if served[one] == served[other]
    ]
    if not experiment.ended_at and experiment.rules != experiment.scenario.rules:
        found.append(
            "The scenario has been changed since the start. Users in the experiment keep the "
            "earlier rules until it ends."
        )
    metric, clicks = (
        sum(each, Sums()) for each in (totals.overall[METRIC], totals.credited[CLICK])
    )
    is_rate = experiment.metric != REVENUE
    if is_rate and metric.users >= FEWEST_USERS and metric.mean > NEARLY_ALL:
        found.append(
            f"The {measure_of(experiment)} is {metric.mean:.0%}, so it can hardly show a gain. "
            "Judge by revenue, or by something that fewer users do."
        )
    if totals.dated_early > clicks.acted / 20:
        found.append(
            "Feedback that follows from a list is often dated before the user's first list, and "
            "is left out. Check the clock and the time zone of your timestamps."
        )
    return found


def measure_of(experiment: Experiment) -> str:
    """Such as "click rate"."""
    return "revenue per user" if experiment.metric == REVENUE else f"{experiment.metric} rate"


def money(amount: float) -> str:
    """PPSR knows no currency. Less than a hundredth is not shown as 0."""
    return f"{amount:,.2f}" if abs(amount) >= 0.01 or not amount else f"{amount:.2g}"
