import time

import pytest

from ppsr_tools.stand_in import StandIn
from tests.mastodon_site import MastodonSite


@pytest.fixture
def site(work):
    with StandIn() as server:
        # Stopped, so that no window of the rate limits ends during a test.
        began = time.time() // 900 * 900
        server.clock = lambda: began
        yield MastodonSite(server, work)
