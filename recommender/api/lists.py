"""The routes that answer with a list of items."""

from collections.abc import Callable
from typing import Any

from django.utils.datastructures import MultiValueDict
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ppsr.ranking.model import UnknownFormat
from ppsr_party.api.models import Scope
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import Parameters, read_json
from recommender.api import parameters
from recommender.api.parameters import AnswerSerializer
from recommender.serving import lists, live_model, visitors
from recommender.serving.lists import ListRequest

LARGEST_RERANK_BYTES = 2 * 2**20
_SHOWN = tuple(parameters.EntrySerializer().fields)


def answer(request: ListRequest) -> Response:
    try:
        live = live_model.current()
    except UnknownFormat as error:
        raise Problem(503, "unknown_model_format", str(error)) from None
    visitor = visitors.identify(request.user_id, request.recent, request.feature)
    taste = visitor.taste(live.items, wants_seen=request.include_seen)
    try:
        shown = lists.shown_before(request, visitor.user)
        entries, has_more = lists.page(live, request, taste, shown)
    except lists.UnknownCursor:
        raise Problem(400, "bad_cursor", "That cursor has expired, or is another list's.") from None
    except lists.UnknownItem:
        raise Problem(404, "unknown_item", "There is no item with that id.") from None
    answer_id = str(lists.log_answer(request.route, visitor.user, entries, shown))
    body: dict[str, Any] = {
        "answer_id": answer_id,
        "items": [{name: getattr(entry, name) for name in _SHOWN} for entry in entries],
        "social": visitor.social_status,
        "next_cursor": answer_id if has_more else None,
    }
    if request.elsewhere:
        body["elsewhere"] = [
            vars(offer) | {"score": round(offer.score, 6), "reason": reason}
            for offer, reason in lists.elsewhere(live, taste, request.elsewhere)
        ]
    return Response(body, headers={"Cache-Control": "no-store"})


class ListView(APIView):
    scopes = (Scope.RECOMMEND, Scope.READ)
    route: str
    query: type[parameters.ListParameters] = parameters.ListParameters

    def get(self, request: Request) -> Response:
        # As in a form, `category=` means that none was chosen.
        sent = ((name, list(filter(None, values))) for name, values in request.query_params.lists())
        given = MultiValueDict({name: values for name, values in sent if values})
        return answer(ListRequest(self.route, **self.query.read(given)))


def _described(operation: str, summary: str) -> Callable[[type[ListView]], type[ListView]]:
    def decorate(view: type[ListView]) -> type[ListView]:
        schema = extend_schema(
            operation, [view.query], responses=AnswerSerializer, summary=summary, tags=["lists"]
        )
        return extend_schema_view(get=schema)(view)

    return decorate


@_described("recommend", "Recommend to a user or an anonymous visitor")
class RecommendationsView(ListView):
    """Answers at once. If a linked user has no social list yet, this starts their exchange."""

    route, query = "recommendations", parameters.RecommendationParameters


@_described("similar_items", "Items like one item")
class SimilarView(ListView):
    route, query = "similar-items", parameters.SimilarParameters


@_described("popular_items", "The most liked items")
class PopularView(ListView):
    route = "popular-items"


@_described("trending_items", "The most liked items of the last days")
class TrendingView(ListView):
    route, query = "trending-items", parameters.TrendingParameters


class RerankView(APIView):
    scopes = ListView.scopes

    @extend_schema(
        "rerank",
        request=parameters.RerankParameters,
        responses=AnswerSerializer,
        summary="Order your own list for a user or visitor",
        tags=["lists"],
    )
    def post(self, request: Request) -> Response:
        Parameters.read(request.query_params)
        body = read_json(request, LARGEST_RERANK_BYTES)
        return answer(ListRequest("rerank", **parameters.RerankParameters.read(body)))
