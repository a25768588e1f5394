"""A client for the PPSR recommendation engine."""

from ppsr_client.clients import AsyncClient, Client
from ppsr_client.errors import ApiError, PpsrError, Unavailable
from ppsr_client.messages import Answer, Item, ListOptions, Written

__all__ = [
    "Answer",
    "ApiError",
    "AsyncClient",
    "Client",
    "Item",
    "ListOptions",
    "PpsrError",
    "Unavailable",
    "Written",
]
