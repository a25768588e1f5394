"""Signing users up."""

from typing import Any

from django.db import transaction

from ppsr_records import store
from recommender.exchange import social_lists
from recommender.models import User
from recommender.tables import USERS
from workers.models import Priority


@transaction.atomic
def sign_up(records: list[Any]) -> store.Outcome:
    """Stores the users, and starts an exchange for each one who is sent with a link."""
    outcome = store.write_records(USERS, records)
    relinked = [row["external_id"] for row in map(USERS.clean, records) if "social_id" in row]
    # One person signing up is waiting. A large batch is an import.
    priority = Priority.USER_WAITING if len(relinked) <= 10 else Priority.BACKLOG
    social_lists.request(User.objects.filter(external_id__in=relinked), priority, insist=True)
    return outcome
