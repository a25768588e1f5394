from typing import Any

from django.urls import path

from ppsr_api.records import RecordsView, records_route
from ppsr_records.store import Outcome
from ppsr_records.tables import Table
from recommender import tables, users
from recommender.api import lists


class UsersView(RecordsView):
    def write(self, table: Table, records: list[Any]) -> Outcome:
        return users.sign_up(records)


urlpatterns = [
    path("recommendations", lists.RecommendationsView.as_view()),
    path("similar-items", lists.SimilarView.as_view()),
    path("popular-items", lists.PopularView.as_view()),
    path("trending-items", lists.TrendingView.as_view()),
    path("rerank", lists.RerankView.as_view()),
    records_route(tables.USERS, UsersView),
    records_route(tables.ITEMS),
    records_route(tables.FEEDBACK),
    records_route(tables.FACTS),
]
