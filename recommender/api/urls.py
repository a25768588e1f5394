from django.urls import path

from ppsr_party.api.records import records_route
from recommender import tables
from recommender.api import connections, feedback_types, lists, scenarios, users

urlpatterns = [
    path("recommendations", lists.RecommendationsView.as_view()),
    path("similar-items", lists.SimilarView.as_view()),
    path("bought-together", lists.BoughtTogetherView.as_view()),
    path("buy-again", lists.BuyAgainView.as_view()),
    path("popular-items", lists.PopularView.as_view()),
    path("trending-items", lists.TrendingView.as_view()),
    path("rerank", lists.RerankView.as_view()),
    records_route(tables.USERS, users.UsersView),
    path("users/export", users.ExportView.as_view()),
    path("users/merge", users.MergeView.as_view()),
    path("connections", connections.ConnectionView.as_view()),
    path("connections/start", connections.StartView.as_view()),
    path("connections/finish", connections.FinishView.as_view()),
    records_route(tables.ITEMS),
    records_route(tables.FEEDBACK_TYPES, feedback_types.FeedbackTypesView),
    records_route(tables.FEEDBACK),
    records_route(tables.FACTS),
    path("scenarios", scenarios.ScenariosView.as_view()),
    path("experiments", scenarios.ExperimentsView.as_view()),
    path("experiments/end", scenarios.EndView.as_view()),
]
