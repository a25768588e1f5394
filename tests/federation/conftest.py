import time
from datetime import UTC, datetime
from functools import partial
from random import Random
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from federation.hub.rounds import Attendance
from ppsr.federation import extraction
from tests.federation.parties import Parties
from tests.federations import seeded_noise


class LongRunning(Attendance):
    """A hub that has been up for long, so that it does not wait for members it has not seen."""

    def __init__(self):
        super().__init__()
        self._began = datetime(2000, 1, 1, tzinfo=UTC)


@pytest.fixture
def parties(database, monkeypatch, settings):
    """No federation yet. Whenever the hub would sleep, the members work."""
    parties = Parties()
    http = httpx.Client(transport=httpx.MockTransport(parties.send))
    settings.PPSR_ABSENT_SECONDS = 3600
    settings.PPSR_CATALOGUE_RELATIONS = ["has genre"]
    monkeypatch.setattr("ppsr_party.calls._http", lambda may_use_proxy: http)
    monkeypatch.setattr(
        "federation.hub.rounds.time", SimpleNamespace(sleep=parties.sleep, monotonic=time.monotonic)
    )
    monkeypatch.setattr("federation.hub.rounds.Attendance", LongRunning)
    # MuKGCN keeps its first weights here. The test of the whole stack trains it.
    monkeypatch.setattr("ppsr.federation.mukgcn.training._fit", lambda learned, *_: learned)
    seeded = np.random.default_rng(0).bytes
    monkeypatch.setattr("federation.member.duties.secrets", SimpleNamespace(token_bytes=seeded))
    draw = partial(extraction.draw_cohort, noise=seeded_noise(0))
    monkeypatch.setattr(extraction, "draw_cohort", draw)
    # The threshold on a cohort's size keeps its fixed noise, which is too small to matter here.
    monkeypatch.setattr(
        "federation.member.draws.secrets", SimpleNamespace(SystemRandom=lambda: Random(0))
    )
    yield parties
    parties.remove_all()
