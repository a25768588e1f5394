"""What a failover does to connections: they go silent, or turn out to be read-only."""

import select
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psycopg
import pytest
from django.db import OperationalError, close_old_connections, connection, transaction

from ppsr_party.records import failover, queries
from recommender.models import Answer, User
from tests.shop import fill, likes


class Relay(BaseRequestHandler):
    """It passes bytes on until its connection is silenced, and then swallows them."""

    def handle(self):
        self.server.live.add(self)
        with socket.create_connection(self.server.target) as upstream, suppress(OSError):
            other = {self.request: upstream, upstream: self.request}
            while not self.server.is_over:
                for ready in select.select(other, [], [], 0.05)[0]:
                    if self in self.server.live:
                        if not (data := ready.recv(2**16)):
                            return
                        other[ready].sendall(data)
                    elif not ready.recv(2**16):
                        del other[ready]


@pytest.fixture
def silence(database, monkeypatch):
    """Silences the connections that there are. Later ones work."""
    monkeypatch.setattr(failover, "SILENCE_SECONDS", 0.3)
    settings = connection.settings_dict
    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay, monkeypatch.context() as patch:
        relay.target, relay.live, relay.is_over = (settings["HOST"], settings["PORT"]), set(), False
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        connection.close()
        patch.setitem(settings, "PORT", relay.server_address[1])
        yield relay.live.clear
        connection.close()
        relay.is_over = True
        relay.shutdown()


@pytest.mark.slow
def test_a_request_replaces_a_silent_connection(api, silence):
    fill(api)
    silence()
    assert len(api.ids()) == 10


@pytest.mark.slow
def test_a_silent_transaction_fails_and_its_locks_are_freed(silence):
    def interrupted():
        with transaction.atomic():
            User.objects.create(external_id="ann")
            silence()
            User.objects.count()

    with pytest.raises(OperationalError):
        interrupted()
    connection.close()
    queries.run("SET lock_timeout = '20s'", prepare=False)
    User.objects.create(external_id="ann")


@pytest.mark.slow
def test_a_slow_query_is_left_to_finish(silence):
    assert queries.fetch("SELECT 7 FROM pg_sleep(2)") == [(7,)]


@pytest.mark.slow
def test_so_is_one_under_another_role(silence, monkeypatch):
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "options", "-c role=pg_database_owner")
    assert queries.fetch("SELECT 7 FROM pg_sleep(1)") == [(7,)]


@pytest.mark.slow
def test_an_answer_that_came_while_the_process_was_paused_is_taken(silence, monkeypatch):
    queries.fetch("SELECT 1")
    connect = psycopg.connect

    def slowly(**parameters):
        time.sleep(2)
        return connect(**parameters)

    monkeypatch.setattr(failover.psycopg, "connect", slowly)
    with transaction.atomic():
        assert queries.fetch("SELECT 7 FROM pg_sleep(0.6)") == [(7,)]
        assert User.objects.count() == 0


def test_on_a_read_only_database_writes_and_readiness_fail_and_a_list_says_so(api, monkeypatch):
    fill(api)
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 600)

    def as_read_only(send):
        """Only this connection is, as if the address had come to name the new primary."""
        connection.close()
        queries.run("SET default_transaction_read_only = on", prepare=False)
        response = send()
        # A server does this between requests, and the test client does not.
        close_old_connections()
        assert queries.fetch("SHOW transaction_read_only") == [("off",)]
        return response

    for send in (
        lambda: api.send("POST", "feedback", likes("ann", "food-1")),
        lambda: api.send("DELETE", "users", user_id="food-fan-1"),
        lambda: api.client.get("/health/ready"),
    ):
        refused = as_read_only(send)
        assert (refused.status_code, refused.json()["code"]) == (503, "database_unavailable")
    answer = as_read_only(lambda: api.get("popular-items"))
    assert (len(answer["items"]), answer["logged"], answer["next_cursor"]) == (10, False, None)
    assert not Answer.objects.exists()
    assert "logged" not in api.get("popular-items")
