"""What the feedback route does for a page, beyond storing records."""

from typing import Any

from ppsr_party.api.records import RecordsView
from ppsr_party.records.store import Outcome
from ppsr_party.records.tables import Table
from recommender.browser import events
from recommender.browser.views import OpenToPages


class FeedbackView(OpenToPages, RecordsView):
    page_methods = ("POST",)

    def largest_batch(self) -> tuple[int, int]:
        if self.is_from_page:
            return events.LARGEST_BATCH, events.LARGEST_BODY_BYTES
        return super().largest_batch()

    def write(self, table: Table, records: list[Any]) -> Outcome:
        if self.is_from_page:
            records = events.admitted(self.request, records)
        return super().write(table, records)
