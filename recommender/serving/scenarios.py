"""A scenario in a request: which rules hold for this user, and what they do to the scores."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from django.utils import timezone

from ppsr.arrays import Floats, Integers, Mask, Positions
from ppsr.feedback import TYPES, Taste
from ppsr.ranking.scores import Filter
from ppsr_party import batching
from ppsr_party.records.queries import fetch, unless_locked
from recommender import feedback_types
from recommender.scenarios import assignments, counting
from recommender.scenarios.rules import Boost, Rotation, Rules, conditions_of, parse
from recommender.serving.conditions import About, matching
from recommender.serving.live_model import LiveModel
from recommender.serving.requests import BadRequest
from recommender.serving.visitors import Visitor, item_keys

# The sources of the items that a rule has placed.
PINNED, BOOSTED = "pinned", "boosted"
# Rotation looks at no more of a user's answers, or of their impressions, than this.
LATEST_ANSWERS = 200
LATEST_IMPRESSIONS = 1000

_SCENARIO = """
    SELECT scenario.id, scenario.rules::text, experiment.id, experiment.rules::text, variants::text,
        metric, sealed_key
    FROM recommender_scenario AS scenario
    LEFT JOIN recommender_experiment AS experiment ON scenario_id = scenario.id AND ended_at IS NULL
    WHERE scenario.name = %s
"""
_ASSIGNED = """
    SELECT id, variant FROM recommender_assignment WHERE experiment_id = %s AND person = %s
"""
# An unknown visitor is entered too, or those who never act would be missing from the rates.
_ASSIGN = """
    INSERT INTO recommender_assignment (
        experiment_id, person, variant, assigned_at, is_newcomer, before
    ) VALUES (%s, %s, %s, %s, %s, %s::float8[])
    ON CONFLICT (experiment_id, person) DO UPDATE SET variant = recommender_assignment.variant
    RETURNING id
"""
# Whether the user has any impression, and the items of which they have so many that cite this
# scenario's answers or no known one. As for any other type, a row's value is a running total.
_IMPRESSIONS = """
    WITH latest AS MATERIALIZED (
        SELECT item_id, value, answer_id FROM recommender_feedback
        WHERE user_id = %s AND type = 'impression' AND timestamp > now() - %s * interval '1 day'
        ORDER BY timestamp DESC LIMIT %s
    ), other_lists AS (
        SELECT id FROM recommender_answer
        WHERE id = ANY(ARRAY(SELECT DISTINCT answer_id FROM latest))
            AND scenario_id IS DISTINCT FROM %s
    )
    SELECT EXISTS (TABLE latest), ARRAY(
        SELECT item_id FROM latest
        WHERE value > 0 AND (answer_id IS NULL OR answer_id NOT IN (TABLE other_lists))
        GROUP BY item_id HAVING GREATEST(count(*), max(value)) >= %s
    )
"""
_SERVED = """
    SELECT items FROM recommender_answer
    WHERE user_id = %s AND scenario_id = %s AND created_at > now() - %s * interval '1 day'
    ORDER BY created_at DESC LIMIT %s
"""


@dataclass(frozen=True)
class Placement:
    """A scenario as it holds for one user."""

    scenario_pk: int | None
    rules: Rules
    # In an experiment. There is no assignment until the user has been shown a list.
    experiment_pk: int | None = None
    variant: str | None = None
    person: bytes | None = None
    assignment_pk: int | None = None
    metric: str = ""
    is_holdout: bool = False


def look_up(name: str, user_id: str | None) -> Placement:
    """The scenario with the variant that this user has, or would get. It stores nothing."""
    if not (found := fetch(_SCENARIO, name)):
        raise BadRequest("unknown_scenario", f"There is no scenario named {name!r}.")
    pk, rules, experiment, frozen_rules, variants, metric, sealed_key = found[0]
    if experiment is None or not user_id:
        return Placement(pk, _parsed(rules)[0])
    person = assignments.digest(sealed_key, user_id)
    assigned = fetch(_ASSIGNED, experiment, person)
    assignment, variant = assigned[0] if assigned else (None, None)
    variant = variant or _draw_variant(experiment, variants, user_id)
    own_rules, is_holdout = _parsed(frozen_rules, variants, variant)
    return Placement(pk, own_rules, experiment, variant, person, assignment, metric, is_holdout)


def assign(placement: Placement, visitor: Visitor) -> int | None:
    """Enters the person in the experiment, and returns the assignment's primary key.

    If it cannot be written at once, they are served their variant and entered by a later list.
    """
    user_pk, before = visitor.user_pk, None
    if user_pk and len(visitor.events):
        before = batching.aside(lambda: counting.past_of(user_pk, placement.metric))
    entered = placement.experiment_pk, placement.person, placement.variant
    noted = timezone.now(), before is None, before
    return unless_locked(lambda: int(fetch(_ASSIGN, *entered, *noted)[0][0]))


@lru_cache(maxsize=256)
def _parsed(rules: str, variants: str = "[]", name: str = "") -> tuple[Rules, bool]:
    """The rules under the variant with that name, and whether it is a holdout."""
    variant: dict[str, Any] = next((v for v in json.loads(variants) if v["name"] == name), {})
    return parse(json.loads(rules) | variant.get("rules", {}), Rules), variant.get("holdout", False)


def _draw_variant(experiment: int, variants: str, user_id: str) -> str:
    """The same for a user each time, and unrelated from one experiment to the next."""
    digest = hashlib.blake2b(f"{experiment}:{user_id}".encode(), digest_size=6).digest()
    listed = json.loads(variants)
    edges = list(accumulate(each["weight"] for each in listed))
    place = np.searchsorted(edges, int.from_bytes(digest) / 2**48 * edges[-1], side="right")
    return str(listed[place]["name"])


def selected(live: LiveModel, selection: Rules | Boost, about: About) -> Mask:
    return matching(live, selection.category, conditions_of(selection), about)


def seen(live: LiveModel, rules: Rules, visitor: Visitor, taste: Taste) -> Positions:
    """The recent items, the disliked ones, and those with feedback that counts as seen."""
    names = rules.seen_types or ()
    if all(name in TYPES for name in names):
        types = [TYPES.index(name) for name in names]
    else:
        types = [code for name, code in feedback_types.codes().items() if name in names]
    pks = visitor.events["item"][np.isin(visitor.events["type"], types)]
    parts = live.items.known_positions(pks), taste.recent, taste.items[taste.strengths < 0]
    return np.unique(np.concatenate(parts))


def pins(live: LiveModel, rules: Rules, passes: Filter, shown: int) -> dict[int, int]:
    """The items to pin from this page on, by their place counted from its start."""
    active = [pin for pin in rules.pins if pin.position > shown and pin.is_active()]
    pks = item_keys([pin.item_id for pin in active])
    items = live.items.positions([pks.get(pin.item_id, -1) for pin in active])
    places = np.array([pin.position - 1 - shown for pin in active], int)[items >= 0]
    items = items[items >= 0]
    return dict(zip(places[passes(items)].tolist(), items[passes(items)].tolist(), strict=True))


def caps(live: LiveModel, rules: Rules) -> list[tuple[Integers, int]]:
    """For each cap, a code for every item's value, and the most items that may share one."""
    return [
        (
            live.codes("categories[1]")
            if cap.by == "category"
            else live.codes("attributes ->> %s::text", cap.by),
            cap.most,
        )
        for cap in rules.caps
    ]


def buried(live: LiveModel, placement: Placement, visitor: Visitor, about: About) -> Mask | None:
    """The items that rotation or a boost of 0 puts after all others, if there is such a rule."""
    rules = placement.rules
    masks = [selected(live, boost, about) for boost in rules.boosts if boost.factor == 0]
    if rules.rotation and visitor.user_pk:
        ignored = live.items.mask(_ignored(placement, rules.rotation, visitor))
        if ignored.any() and (groups := live.groups()) is not None:
            # Another variant would only take its place.
            ignored |= np.isin(groups, groups[ignored], kind="table") & (groups > 0)
        masks.append(ignored)
    return np.logical_or.reduce(masks) if masks else None


def boosted(scores: Floats, factor: float, is_selected: Mask, *, are_logs: bool) -> Floats:
    """The scores under one boost that does not bury."""
    if are_logs:
        return np.asarray(scores + np.log(factor) * is_selected)
    # The trace lets a boost order the items that nothing else speaks for.
    gains = scores.clip(min=0) * (factor - 1) + 1e-6 * np.log(factor)
    return np.asarray(scores + gains * is_selected)


def _ignored(placement: Placement, rule: Rotation, visitor: Visitor) -> list[int]:
    """Shown often and never acted on. Served lists count only for a user with no impressions."""
    user, scenario = visitor.user_pk, placement.scenario_pk
    ((has_impressions, often),) = fetch(
        _IMPRESSIONS, user, rule.days, LATEST_IMPRESSIONS, scenario, rule.shown
    )
    if not has_impressions:
        answers = fetch(_SERVED, user, scenario, rule.days, LATEST_ANSWERS)
        shown = Counter(item for (items,) in answers for item in items)
        often = [item for item, times in shown.items() if times >= rule.shown]
    return list(set(often).difference(visitor.events["item"].tolist()))
