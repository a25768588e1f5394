"""What goes wrong with a call, and whether to try it again."""

import random
from typing import Any

import httpx

PASSING_STATUSES = {408, 409, 429, 502, 503, 504}
# These conflicts do not pass. Sending such a merge again would bring back a user who is gone.
LASTING_CODES = {"in_use", "user_gone"}


class PpsrError(Exception):
    # In `write`: how many records the batches before this one held.
    stored = 0


class Unavailable(PpsrError):
    """The server could not be reached, or did not answer in time."""


class ApiError(PpsrError):
    """The server refused. `code` is for programs, and `errors` names each bad row or parameter."""

    def __init__(self, response: httpx.Response) -> None:
        is_problem = "problem+json" in response.headers.get("Content-Type", "")
        problem = response.json() if is_problem else {}
        self.status = response.status_code
        self.code: str = problem.get("code", "unexpected_reply")
        self.detail: str = problem.get("detail", f"{response.url} did not answer as PPSR does.")
        self.errors: list[dict[str, Any]] = problem.get("errors", [])
        super().__init__(self.detail)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can cross from one process to another, without its response."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    def __str__(self) -> str:
        rows = (
            f" Row {e['row']}: {e['field']} {e['detail']}." for e in self.errors[:3] if "row" in e
        )
        return f"{self.status} {self.code}: {self.detail}{''.join(rows)}"


def pause_or_raise(
    outcome: httpx.Response | httpx.TransportError, attempt: int, retries: int, longest: float
) -> float:
    """The seconds to wait before trying a failed call again. Raises its error if that is no use."""
    pause = min(random.uniform(0.1, 0.3) * 2.0**attempt, longest)
    if isinstance(outcome, httpx.TransportError):
        if attempt >= retries:
            raise Unavailable(f"{outcome.request.url} did not answer: {outcome!r}") from outcome
        return pause
    asked = outcome.headers.get("Retry-After", "")
    pause = int(asked) if asked.isdigit() else pause
    error = ApiError(outcome)
    is_passing = error.status in PASSING_STATUSES and error.code not in LASTING_CODES
    if not is_passing or attempt >= retries or pause > longest:
        raise error
    return pause
