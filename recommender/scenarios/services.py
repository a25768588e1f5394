"""Changing scenarios and experiments. The API and the console both come through here."""

from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from recommender.models import Item
from recommender.scenarios import assignments, results
from recommender.scenarios.models import Experiment, Scenario
from recommender.scenarios.rules import BadRules, Plan, Rules, check, parse
from recommender.serving import upkeep
from recommender.serving.conditions import matching


def check_against_catalogue(rules: Rules) -> None:
    """Raises BadRules unless the rules can all hold, and each pinned item can be shown."""
    check(rules)
    pinned = {pin.item_id for pin in rules.pins}
    pks = dict(Item.objects.filter(external_id__in=pinned).values_list("external_id", "pk"))
    if unknown := sorted(pinned - set(pks)):
        raise BadRules(f"There is no item {unknown[0]!r} to pin.")
    # Attributes such as the stock come and go, so only the categories are held against a pin.
    if pinned and rules.category:
        live = upkeep.current()
        inside = matching(live, rules.category, ())
        for item_id, pk in sorted(pks.items()):
            if not inside[live.items.positions(pk)]:
                raise BadRules(f"{item_id!r} is pinned, but is in none of the list's categories.")


def save(name: str, rules: Rules) -> Scenario:
    check_against_catalogue(rules)
    stored = msgspec.to_builtins(rules)
    for running in Experiment.objects.filter(scenario__name=name, ended_at=None):
        _check_variants(stored, running.variants)
    return Scenario.objects.update_or_create(name=name, defaults={"rules": stored})[0]


def delete(scenario: Scenario) -> None:
    """Its ended experiments go with it."""
    if running := scenario.experiment_set.filter(ended_at=None).first():
        raise BadRules(f"The experiment {running} is running on it. End that first.")
    scenario.delete()


def _check_variants(base: dict[str, Any], variants: list[dict[str, Any]]) -> None:
    for variant in variants:
        try:
            check_against_catalogue(parse(base | variant["rules"], Rules))
        except BadRules as error:
            raise BadRules(f"In the variant {variant['name']}: {error}") from None


def start(plan: Plan) -> Experiment:
    """Starting the same experiment again changes nothing."""
    if (scenario := Scenario.objects.filter(name=plan.scenario).first()) is None:
        raise BadRules(f"There is no scenario named {plan.scenario!r}.")
    variants = [msgspec.structs.asdict(variant) for variant in plan.variants]
    if len({variant.name for variant in plan.variants}) < len(variants):
        raise BadRules("Two variants have the same name.")
    _check_variants(scenario.rules, variants)
    fields = {"scenario": scenario, "variants": variants, "metric": plan.metric, "lift": plan.lift}
    with transaction.atomic():
        Scenario.objects.select_for_update(no_key=True).get(pk=scenario.pk)
        if same := Experiment.objects.filter(name=plan.name, ended_at=None, **fields).first():
            return same
        if Experiment.objects.filter(name=plan.name).exists():
            raise BadRules(f"There is already another experiment named {plan.name!r}.")
        if running := scenario.experiment_set.filter(ended_at=None).first():
            raise BadRules(f"The experiment {running} is running on {scenario}. End that first.")
        return Experiment.objects.create(name=plan.name, sealed_key=assignments.new_key(), **fields)


@transaction.atomic
def end(experiment: Experiment, adopt: str = "") -> Experiment:
    """Keeps its counts, and makes the rules of the variant named in `adopt` the scenario's own."""
    locked = Experiment.objects.select_for_update(no_key=True).select_related("scenario")
    experiment = locked.get(pk=experiment.pk)
    variants = {variant["name"]: variant["rules"] for variant in experiment.variants}
    if adopt and adopt not in variants:
        raise BadRules(f"{adopt!r} is not a variant. They are {', '.join(variants)}.")
    if experiment.ended_at:
        if adopt != experiment.adopted:
            raise BadRules(f"The experiment {experiment} has ended already.")
        return experiment
    experiment.final_counts = results.count(experiment)
    experiment.ended_at, experiment.adopted = timezone.now(), adopt
    experiment.save()
    if adopt:
        scenario = experiment.scenario
        scenario.rules = msgspec.to_builtins(parse(scenario.rules | variants[adopt], Rules))
        scenario.save()
    return experiment
