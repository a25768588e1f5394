"""OpenID Connect with a packaged server, and its own login page in Chromium."""

import pytest
from django.core.management import CommandError

from osn_provider.sign_in import flow
from osn_provider.sign_in.identity import CALLBACK_PATH, Identity
from ppsr_tools.stand_in import StandIn
from tests.openid_server import running_openid_server
from tests.osn_provider.sign_in.conftest import concerns, query_of, refusal

pytestmark = pytest.mark.slow


def test_a_member_signs_in_at_glewlwyd(set_sign_in, chromium):
    # The browser only needs somewhere to land, so any server will do for the provider's address.
    with running_openid_server() as openid, StandIn() as landing:
        own_url = landing.url
        client_id, secret = openid.register(own_url + CALLBACK_PATH)
        openid.add_user("ada")
        command = ["openid", openid.issuer, f"--client-id={client_id}", f"--own-url={own_url}"]
        with pytest.raises(CommandError, match="refuses the client id or its secret"):
            set_sign_in(*command, typed="wrong")
        set_sign_in(*command, "--claim=preferred_username", typed=secret)

        begun, returned = [flow.begin(), flow.begin()], []
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 360, "height": 640})
            for url, _ in begun:
                page.goto(url)
                openid.sign_in(page, "ada")
                returned.append(query_of(page.url))
        (_, kept), (query, other_query) = begun[0], returned

        injected = query | {"code": other_query["code"]}
        assert refusal(flow.complete, kept, injected) == "invalid_request"
        assert flow.complete(kept, query) == Identity("ada", "ada")
        assert refusal(flow.complete, kept, query) == "invalid_request"
        assert concerns() == []
        with openid.stopped():
            assert refusal(flow.begin) == "temporarily_unavailable"
        assert "cannot be reached" in concerns()[0]
