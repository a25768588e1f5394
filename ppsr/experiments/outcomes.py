"""What each of an experiment's users did, before they were assigned and after."""

import numpy as np

from ppsr import credit
from ppsr.arrays import Floats, Records
from ppsr.credit import DAY
from ppsr.feedback import CART, PURCHASE, FeedbackConfig

CLICK, CART_NAME, PURCHASE_NAME, REVENUE = MEASURES = ("click", "cart", "purchase", "revenue")
# Stands for the experiment's own metric, which may also be one of the MEASURES.
METRIC = "metric"

# What is noted of a person when they are assigned: a measure, over so many days before. Revenue is
# an amount, and the others are counts of the days on which they did it. Assignments store these by
# their place, so a change here needs a migration.
BEFORE = ((REVENUE, 30), (REVENUE, 365), (PURCHASE_NAME, 365), (CLICK, 30), (METRIC, 90))

PARTICIPANT = np.dtype(
    [
        ("assignment", "i8"),
        # 0 for a visitor who has no feedback.
        ("user", "i8"),
        # The variant's place in the plan.
        ("variant", "i8"),
        ("time", "f8"),
        ("is_newcomer", "?"),
        ("before", "f8", len(BEFORE)),
    ]
)
# A participant's revenue, and for the other measures 1 if they did it at least once.
OUTCOME = np.dtype([(name, "f8") for name in (*MEASURES, METRIC)])


def measure(deeds: Records, metric: str | int, config: FeedbackConfig) -> dict[str, Floats]:
    """How much each row adds to each measure. `metric` is one of MEASURES, or a type's code."""
    amounts = {
        CLICK: credit.clicks(deeds, config).astype(float),
        CART_NAME: credit.of_type(deeds, CART).astype(float),
        PURCHASE_NAME: credit.of_type(deeds, PURCHASE).astype(float),
        REVENUE: credit.revenue(deeds),
    }
    if isinstance(metric, str):
        return amounts | {METRIC: amounts[metric]}
    # As a metric, a rating counts only if it is not low.
    return amounts | {METRIC: credit.of_type(deeds, metric) * amounts[CLICK]}


def before(deeds: Records, now: float, metric: str | int, config: FeedbackConfig) -> list[float]:
    """From one person's feedback, a number for each of BEFORE."""
    amounts, age = measure(deeds, metric, config), (now - deeds["time"]) / DAY
    noted = []
    for name, days in BEFORE:
        counts = (age >= 0) & (age < days) & (amounts[name] != 0)
        if name == REVENUE:
            noted.append(float(amounts[name][counts].sum()))
        else:
            noted.append(float(len(np.unique(deeds["time"][counts] // DAY))))
    return noted


def after(
    deeds: Records, participants: Records, metric: str | int, config: FeedbackConfig
) -> tuple[Records, Records]:
    """Each participant's OUTCOME from all that they did, and from what their lists are credited.

    The user of every deed must be among the participants.
    """
    by_user = participants["user"].argsort()
    owner = by_user[participants["user"][by_user].searchsorted(deeds["user"])]
    cited = credit.citations(deeds)
    is_credited = (cited >= 0) & (deeds["assignment"][cited] == participants["assignment"][owner])
    # A credited row is no exception, or a slow clock would cost only the variants without lists.
    is_after = _latest_meant(deeds["time"]) >= participants["time"][owner]

    overall, credited = np.zeros((2, len(participants)), OUTCOME)
    for name, amounts in measure(deeds, metric, config).items():
        is_amount = name == REVENUE or (name == METRIC and metric == REVENUE)
        for outcomes, counts in ((overall, is_after), (credited, is_credited)):
            sums = np.bincount(owner[counts], amounts[counts], len(participants))
            outcomes[name] = sums if is_amount else sums > 0
    return overall, credited


def _latest_meant(times: Floats) -> Floats:
    """A timestamp may have been cut to its date, or to its second."""
    return np.asarray(times + np.select([times % DAY == 0, times % 1 == 0], [DAY, 1]))
