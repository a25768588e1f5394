"""The recommender's web entry point, with one more route for latency.py to compare against."""

from django.urls import get_resolver, path
from rest_framework.request import Request
from rest_framework.response import Response

from ppsr_site.wsgi import application  # noqa: F401

# isort: split
from rest_framework.views import APIView

from recommender.models import User


class BareView(APIView):
    """One indexed query, behind the middleware, authentication and throttle of every route."""

    def get(self, request: Request) -> Response:
        users = User.objects.values("external_id", "social_id")
        return Response(users.get(external_id=request.query_params["user_id"]))


get_resolver().url_patterns.insert(0, path("api/v1/bare", BareView.as_view()))
