"""The feedback that a page may send."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from rest_framework.request import Request

from ppsr_party.api.problems import Problem
from ppsr_party.records import kinds
from ppsr_party.records.tables import BadField, Record
from recommender import feedback_types
from recommender.browser import allowances
from recommender.browser.views import is_same_id, writer_of

LARGEST_BATCH, LARGEST_BODY_BYTES = 100, 2**17
FIELDS = ("user_id", "item_id", "type", "value", "quantity", "timestamp", "answer_id")
SERVER_TYPES = ("purchase", "return")
# An event may wait for the visitor's next page, but a script cannot rewrite the past.
OLDEST, AHEAD = timedelta(days=7), timedelta(minutes=5)


def admitted(request: Request, records: list[Any]) -> list[Any]:
    """The records as the token's user, with right times. What is malformed is left to the store."""
    user_id, clock_error = writer_of(request), _clock_error(request)
    own, errors = [], []
    for row, record in enumerate(records):
        try:
            own.append(_own(record, user_id, clock_error) if isinstance(record, dict) else record)
        except BadField as error:
            errors.append({"row": row, "field": error.field, "detail": str(error)})
    if errors:
        detail = f"In row {errors[0]['row']}, {errors[0]['field']} {errors[0]['detail']}."
        raise Problem(403, "permission_denied", f"{detail} Nothing was stored.", errors=errors)
    allowances.spend_rows(request, len(own))
    return own


def _own(record: Record, user_id: str, clock_error: timedelta) -> Record:
    for name in record.keys() - FIELDS:
        raise BadField(ascii(name[:100])[1:-1], "cannot be sent from a page")
    if record.get("user_id") is not None and not is_same_id(record["user_id"], user_id):
        raise BadField("user_id", "is not this token's user")
    with suppress(kinds.BadValue):
        if (kind := feedback_types.NAME.parse(record.get("type", ""))) in SERVER_TYPES:
            raise BadField("type", f"is {kind}, which only your server may report")
    own = {**record, "user_id": user_id}
    with suppress(kinds.BadValue):
        if record.get("timestamp") is not None:
            claimed = kinds.TIME.parse(record["timestamp"])
            if not -AHEAD <= datetime.now(UTC) - claimed - clock_error <= OLDEST:
                raise BadField("timestamp", f"must be within the last {OLDEST.days} days")
            own["timestamp"] = claimed + clock_error
    return own


def _clock_error(request: Request) -> timedelta:
    """How far the browser's clock is behind, if it is clearly wrong.

    It is in whole minutes, so that a retry nearly always gets the same time and counts once.
    """
    milliseconds = request.headers.get("PPSR-Clock", "")
    if not re.fullmatch("[0-9]{1,14}", milliseconds):
        return timedelta()
    minutes = round((time.time() - int(milliseconds) / 1000) / 60)
    return timedelta(minutes=minutes if abs(minutes) > 1 else 0)
