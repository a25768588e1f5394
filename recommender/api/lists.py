"""The routes that answer with a list of items."""

from typing import Any

from django.utils.datastructures import MultiValueDict
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ppsr.ranking.taste import Taste
from ppsr_party.api.models import Scope
from ppsr_party.api.problems import Problem
from ppsr_party.api.requests import read_json
from recommender.api import parameters
from recommender.api.parameters import AnswerSerializer
from recommender.serving import answers, lists, live, pages, visitors
from recommender.serving.filters import Filters
from recommender.serving.lists import Scored
from recommender.serving.live import Live

Asked = dict[str, Any]

LARGEST_RERANK_BYTES = 2 * 2**20
_SHOWN = tuple(parameters.EntrySerializer().fields)


class ListView(APIView):
    scopes = (Scope.RECOMMEND, Scope.READ)

    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        raise NotImplementedError

    def answer(self, asked: Asked) -> Response:
        model = live.current()
        visitor = visitors.identify(asked.get("user_id"), asked["recent"], asked["feature"])
        taste = visitor.taste(model.items)
        scored = self.score(model, taste, asked)
        try:
            shown = answers.shown_before(asked.get("cursor"), route=scored.route, user=visitor.user)
        except answers.UnknownCursor:
            raise Problem(
                400, "bad_cursor", "That cursor has expired, or is another list's."
            ) from None
        filters = Filters(
            asked["category"], asked["attribute"], asked["exclude"], asked["include_seen"]
        )
        page = pages.page(model, scored, taste, filters, asked["n"], shown)
        answer_id, continues = answers.record(
            page, route=scored.route, user=visitor.user, shown=shown
        )
        body = {
            "answer_id": str(answer_id),
            "items": [{name: getattr(entry, name) for name in _SHOWN} for entry in page.entries],
            "social": visitor.social.status,
            "next_cursor": str(answer_id) if continues else None,
        }
        if asked.get("elsewhere"):
            body["elsewhere"] = [
                vars(offer) | {"score": round(offer.score, 6), "reason": reason}
                for offer, reason in pages.elsewhere(model, taste, asked["elsewhere"])
            ]
        return Response(body, headers={"Cache-Control": "no-store"})


class QueryView(ListView):
    query: type[parameters.ListParameters] = parameters.ListParameters

    def get(self, request: Request) -> Response:
        # As in a form, `category=` means that none was chosen.
        given = MultiValueDict(
            {
                name: values
                for name, sent in request.query_params.lists()
                if (values := list(filter(None, sent)))
            }
        )
        return self.answer(self.query.read(given))


def _described(operation: str, summary: str) -> Any:
    def decorate(view: type[QueryView]) -> Any:
        schema = extend_schema(
            operation, [view.query], responses=AnswerSerializer, summary=summary, tags=["lists"]
        )
        return extend_schema_view(get=schema)(view)

    return decorate


@_described("recommend", "Recommend to a user or an anonymous visitor")
class RecommendationsView(QueryView):
    """Answers at once. If a linked user has no social list yet, this starts their exchange."""

    query = parameters.RecommendationParameters

    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        return lists.for_visitor(model, taste)


@_described("similar_items", "Items like one item")
class SimilarView(QueryView):
    query = parameters.SimilarParameters

    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        try:
            return lists.similar_to(model, asked["item_id"])
        except lists.UnknownItem:
            raise Problem(404, "unknown_item", "There is no item with that id.") from None


@_described("popular_items", "The most liked items")
class PopularView(QueryView):
    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        return lists.popular(model)


@_described("trending_items", "The most liked items of the last days")
class TrendingView(QueryView):
    query = parameters.TrendingParameters

    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        return lists.trending(model, asked["days"])


class RerankView(ListView):
    @extend_schema(
        "rerank",
        request=parameters.RerankParameters,
        responses=AnswerSerializer,
        summary="Order your own list for a user or visitor",
        tags=["lists"],
    )
    def post(self, request: Request) -> Response:
        parameters.Parameters.read(request.query_params)
        body = read_json(request, LARGEST_RERANK_BYTES)
        return self.answer(parameters.RerankParameters.read(body))

    def score(self, model: Live, taste: Taste, asked: Asked) -> Scored:
        return lists.reranked(model, taste, asked["item_ids"])
