"""The recommender's own limits on ε, in one exchange and in one day."""

from django.utils import timezone

from ppsr_party.calls import Refused
from recommender.exchange.models import Provider


def spent_today(provider: Provider) -> float:
    return provider.epsilon_spent if provider.epsilon_spent_on == timezone.now().date() else 0


def require(provider: Provider, epsilon: float) -> None:
    if epsilon > provider.largest_epsilon:
        limit = f"{provider.largest_epsilon:g}"
        raise Refused("epsilon", f"PPSR_EPSILON is above this pairing's largest ε, {limit}.")
    if spent_today(provider) + epsilon > provider.daily_epsilon:
        raise Refused("epsilon", f"Today's ε of {provider.daily_epsilon:g} has been spent.")


def spend(epsilon: float) -> None:
    """Call this in the transaction that saves the noise."""
    for provider in Provider.objects.select_for_update():
        require(provider, epsilon)
        provider.epsilon_spent = spent_today(provider) + epsilon
        provider.epsilon_spent_on = timezone.now().date()
        provider.save(update_fields=["epsilon_spent", "epsilon_spent_on"])
