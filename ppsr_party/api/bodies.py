"""Request bodies, read only up to a limit."""

import json
from typing import Any

from rest_framework.request import Request

from ppsr_party.api.problems import Problem


def read_body(request: Request, limit: int) -> bytes:
    too_large = Problem(413, "too_large", f"The body may have at most {limit:,} bytes.")
    if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
        raise too_large
    # Django reads nothing from a chunked body, which has no length.
    chunked = request.headers.get("Transfer-Encoding", "").lower() == "chunked"
    body = (request.META["wsgi.input"] if chunked else request._request).read(limit + 1)
    if len(body) > limit:
        raise too_large
    return body


def read_json(request: Request, limit: int) -> Any:
    """NaN and the like get through, so that the check of each field can name their row."""
    try:
        return json.loads(read_body(request, limit))
    except RecursionError:
        raise Problem(400, "bad_json", "The body is nested too deeply.") from None
    except ValueError as error:
        raise Problem(400, "bad_json", f"The body is not valid JSON: {error}") from None
