from django.urls import path

from ppsr_party.api.lanes import Lane
from ppsr_party.api.records import records_route
from recommender import tables
from recommender.api import connections, feedback, feedback_types, lists, scenarios, tokens, users

urlpatterns = [
    *(path(route, view.as_view()) for route, view in lists.LIST_VIEWS.items()),
    path("page", lists.PageView.as_view()),
    path("top-values", lists.TopValuesView.as_view()),
    path("audience", lists.AudienceView.as_view()),
    records_route(tables.USERS, users.UsersView),
    path("users/export", users.ExportView.as_view()),
    path("users/merge", users.MergeView.as_view()),
    path("tokens", tokens.TokensView.as_view()),
    path("tokens/merge", tokens.MergeGuestView.as_view()),
    path("connections", connections.ConnectionView.as_view()),
    path("connections/start", connections.StartView.as_view()),
    path("connections/finish", connections.FinishView.as_view()),
    records_route(tables.ITEMS, lane=Lane.BATCHED),
    records_route(tables.FEEDBACK_TYPES, feedback_types.FeedbackTypesView),
    records_route(tables.FEEDBACK, feedback.FeedbackView, Lane.BATCHED),
    records_route(tables.FACTS),
    path("scenarios", scenarios.ScenariosView.as_view()),
    path("experiments", scenarios.ExperimentsView.as_view()),
    path("experiments/end", scenarios.EndView.as_view()),
]
