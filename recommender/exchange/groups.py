"""The stored groups that people are hidden in."""

from recommender.models import Feedback


def why_no_epoch() -> str:
    """A sentence for the operator, or nothing if an epoch can be formed."""
    if not Feedback.objects.exclude(user__social_id="").exists():
        return "No linked user has given feedback yet."
    return ""
