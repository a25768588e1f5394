"""What the feedback-types route does beyond storing records."""

from typing import Any

from rest_framework.serializers import BooleanField

from ppsr_party.api.problems import Problem
from ppsr_party.api.records import RecordsView
from ppsr_party.api.requests import Parameters
from ppsr_party.records.tables import Table
from recommender import deleting_types


class FeedbackTypesView(RecordsView):
    def parameters(self, method: str) -> Parameters:
        reader = super().parameters(method)
        if method == "DELETE":
            reader.fields["with_feedback"] = BooleanField(
                default=False,
                help_text="Deletes its feedback too. Without this, a type that has any stays.",
            )
        return reader

    def erase(self, table: Table, keys: dict[str, Any]) -> None:
        try:
            deleting_types.delete(keys["type"], with_feedback=keys["with_feedback"])
        except deleting_types.HasFeedback as refusal:
            advice = "Add with_feedback=true to delete that too."
            raise Problem(409, "in_use", f"{refusal} {advice}") from None
        except deleting_types.InUse as refusal:
            raise Problem(409, "in_use", str(refusal)) from None
