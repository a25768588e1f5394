"""Mastodon's default rate limits. Where its docs and its source differ, the stricter applies."""

from collections import Counter
from datetime import UTC, datetime

from ppsr_tools.stand_in.messages import Request

_PAGING = {"page", "max_id", "min_id", "since_id"}


class Limits:
    """Counts in fixed windows. Every caller is taken to have the same address."""

    def __init__(self) -> None:
        self.per_address = self.per_account = self.paging = 300
        self._counts: Counter[tuple[str, float]] = Counter()

    def count(self, request: Request) -> tuple[bool, dict[str, str]]:
        """Whether the request is allowed, and the headers for the limit that is nearest."""
        account = request.token.account if request.token else None
        applying = [("address", self.per_address, 300)]
        if account:
            applying.append((f"account {account.id}", self.per_account, 300))
        if _PAGING.intersection(request.parameters):
            applying.append((f"paging {account.id if account else ''}", self.paging, 900))
        states = []
        for name, limit, seconds in applying:
            reset = (request.at // seconds + 1) * seconds
            self._counts[name, reset] += 1
            states.append((limit - self._counts[name, reset], limit, reset))
        remaining, limit, reset = min(states)
        reset_at = datetime.fromtimestamp(reset, UTC)
        return remaining >= 0, {
            "X-RateLimit-Limit": str(limit),
            "X-RateLimit-Remaining": str(max(remaining, 0)),
            "X-RateLimit-Reset": reset_at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
