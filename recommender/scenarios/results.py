"""What an experiment's users did, and what that says."""

from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db import connection

from ppsr import experiments
from ppsr.experiments import Comparison, Estimate, Mean
from recommender.scenarios import assignments
from recommender.scenarios.models import Experiment

METRICS = ("click", "cart", "purchase")
# Feedback that cites no answer is credited to the last one that the user cited for that item, if
# that was at most this many days before.
CREDIT_DAYS = 7

# One row for each credited feedback row, then one for each user, then one for each variant.
# A return follows the purchase that it cancels, however late it comes.
_COUNT = f"""
    WITH cited AS (
        SELECT DISTINCT assignment.id AS assigned, feedback.user_id, feedback.item_id
        FROM recommender_assignment AS assignment
        JOIN recommender_answer AS answer ON answer.assignment_id = assignment.id
        JOIN recommender_feedback AS feedback ON feedback.answer_id = answer.id
            AND feedback.item_id = ANY(answer.items)
        -- A subquery, so that only the users who cited an answer have their digests made.
        WHERE assignment.experiment_id = %(experiment)s AND assignment.person = (
            SELECT {assignments.DIGEST_OF_USER}
            FROM recommender_user WHERE id = feedback.user_id
        )
    ), credited AS (
        SELECT assigned, deed.*
        FROM cited JOIN recommender_feedback AS deed USING (user_id, item_id)
        CROSS JOIN LATERAL (
            SELECT deed.timestamp, deed.answer_id WHERE deed.type <> 'return'
            UNION ALL (
                SELECT timestamp, answer_id FROM recommender_feedback
                WHERE deed.type = 'return' AND type = 'purchase' AND timestamp <= deed.timestamp
                    AND user_id = deed.user_id AND item_id = deed.item_id
                ORDER BY timestamp DESC LIMIT 1
            )
        ) AS origin
        JOIN recommender_answer AS answer ON answer.id = COALESCE(origin.answer_id, (
            SELECT answer_id FROM recommender_feedback
            WHERE user_id = deed.user_id AND item_id = deed.item_id AND answer_id IS NOT NULL
                AND timestamp BETWEEN origin.timestamp - %(days)s * interval '1 day'
                    AND origin.timestamp
            ORDER BY timestamp DESC LIMIT 1
        ))
        JOIN recommender_assignment AS assignment ON assignment.id = answer.assignment_id
        WHERE assignment.experiment_id = %(experiment)s AND deed.value > 0
    ), by_user AS (
        SELECT assigned, bool_or(type = 'cart') AS cart, bool_or(type = 'purchase') AS purchase,
            bool_or(type NOT IN ('dislike', 'return') AND (type <> 'rating' OR value > %(low)s))
                AS click,
            COALESCE(sum(quantity * CASE type WHEN 'purchase' THEN price
            WHEN 'return' THEN -COALESCE(
                price, (
                    SELECT price FROM recommender_feedback
                    WHERE user_id = credited.user_id AND item_id = credited.item_id
                        AND type = 'purchase' AND timestamp <= credited.timestamp
                    ORDER BY timestamp DESC LIMIT 1
                )
            ) END), 0) AS revenue
        FROM credited GROUP BY assigned
    )
    SELECT variant, count(*), count(*) FILTER (WHERE click), count(*) FILTER (WHERE cart),
        count(*) FILTER (WHERE purchase), COALESCE(sum(revenue), 0), COALESCE(sum(revenue ^ 2), 0)
    FROM recommender_assignment LEFT JOIN by_user ON assigned = id
    WHERE experiment_id = %(experiment)s GROUP BY variant
"""
_COUNTED = ("users", *METRICS, "revenue", "revenue_squares")


@dataclass(frozen=True)
class VariantResult:
    name: str
    users: int
    # The share of its users who did so at least once.
    click: Estimate
    cart: Estimate
    purchase: Estimate
    revenue_per_user: Mean


@dataclass(frozen=True)
class Result:
    name: str
    scenario: str
    metric: str
    lift: float
    started_at: datetime
    ended_at: datetime | None
    adopted: str | None
    variants: list[VariantResult]
    winner: str | None
    # In all variants together, to find the planned lift.
    users_needed: int | None
    is_uneven: bool
    advice: str


def count(experiment: Experiment) -> dict[str, dict[str, float]]:
    """For each variant that has users: how many, how many did each thing, and their revenue."""
    parameters: dict[str, float | bytes] = {
        "experiment": experiment.pk,
        "key": assignments.open_key(experiment.sealed_key),
        "days": CREDIT_DAYS,
        "low": settings.PPSR_FEEDBACK.low_up_to,
    }
    with connection.cursor() as cursor:
        cursor.execute(_COUNT, parameters)
        return {name: dict(zip(_COUNTED, rest, strict=True)) for name, *rest in cursor.fetchall()}


def result_of(experiment: Experiment) -> Result:
    counts = experiment.final_counts if experiment.ended_at else count(experiment)
    assert counts is not None
    weights, lift = sum(variant["weight"] for variant in experiment.variants), experiment.lift
    compared, shown = [], []
    for variant in experiment.variants:
        own = counts.get(variant["name"], dict.fromkeys(_COUNTED, 0))
        users, share = int(own["users"]), variant["weight"] / weights
        compared.append(experiments.Variant(share, users, int(own[experiment.metric])))
        click, cart, purchase = (experiments.rate(int(own[m]), users, lift) for m in METRICS)
        buyers = int(own["purchase"])
        revenue = experiments.mean(own["revenue"], own["revenue_squares"], users, buyers, lift)
        shown.append(VariantResult(variant["name"], users, click, cart, purchase, revenue))
    found = experiments.compare(compared, lift)
    return Result(
        experiment.name,
        experiment.scenario.name,
        experiment.metric,
        lift,
        experiment.started_at,
        experiment.ended_at,
        experiment.adopted or None,
        shown,
        None if found.winner is None or found.is_uneven else shown[found.winner].name,
        found.users_needed,
        found.is_uneven,
        _advice(experiment, shown, found),
    )


def _advice(experiment: Experiment, variants: list[VariantResult], found: Comparison) -> str:
    decide, wait = ("", "It ended undecided.") if experiment.ended_at else ("Decide now. ", "Wait.")
    rate, lift = f"{experiment.metric} rate", f"{experiment.lift:.0%}"
    if found.is_uneven:
        return (
            "Do not trust these figures: the users are split more unevenly than chance explains. "
            "Check whether users of one variant are erased or merged more often, and start again."
        )
    if found.winner == 0:
        return f"{decide}The control, {variants[0].name}, has the best {rate}."
    if found.winner:
        lead = found.differences[found.winner - 1]
        return (
            f"{decide}The {rate} of {variants[found.winner].name} is above that of "
            f"{variants[0].name}, by {100 * lead.low:.2f} to {100 * lead.high:.2f} "
            "percentage points."
        )
    if found.is_tie:
        return f"{decide}No variant changes the {rate} by as much as {lift}, so keep any."
    if found.users_needed is None:
        return f"{wait} Too few users have been served, or have acted, to compare the variants."
    users = sum(variant.users for variant in variants)
    return (
        f"{wait} The difference so far could be chance. A change of {lift} in the {rate} would "
        f"usually show by {found.users_needed:,} users, and there are {users:,}."
    )
