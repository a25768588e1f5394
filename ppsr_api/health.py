"""Checks for load balancers. They need no key and reveal no data."""

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse

from ppsr_api import problems


def live(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "live"})


def ready(request: HttpRequest) -> HttpResponse:
    """Redis is not checked, because requests are answered without it."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return problems.respond(503, "database_unavailable", "The database is unavailable.")
    return JsonResponse({"status": "ready"})
