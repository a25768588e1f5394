"""All that the shop's server says to PPSR. The rest is in its templates."""

from typing import Any

import httpx
from django.conf import settings

SHOP: dict[str, Any] = settings.SHOP  # type: ignore[misc]


def token_for(customer: str) -> Any:
    """With it, the customer's page gets their lists and reports what they do."""
    return _post("tokens", {"user_id": customer})


def report(purchases: list[dict[str, str]]) -> None:
    """A page cannot, since anyone could then invent sales. Sending them again is harmless."""
    _post("feedback", [line | {"type": "purchase"} for line in purchases])


def _post(route: str, body: object) -> Any:
    """Raises httpx.HTTPError."""
    url = f"{SHOP['ppsr_url']}/api/v1/{route}"
    headers = {"Authorization": f"Bearer {SHOP['server_key']}"}
    response = httpx.post(url, json=body, headers=headers, timeout=3, trust_env=False)
    return response.raise_for_status().json()
