import re

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models import F
from django.test import Client

from ppsr_party.api import keys, login
from ppsr_party.api.models import ApiKey, LoginAttempts
from tests.api import Api


def test_a_new_key_is_shown_once_and_kept_nowhere(console):
    form = {"name": "shop", "scopes": ["recommend"], "requests_per_minute": 100}
    reply = console.post("/admin/ppsr_api/apikey/add/", form)
    (secret,) = re.findall(r"ppsr_[\w-]{43}", reply.text)
    assert keys.find(secret).scopes == ["recommend"]
    assert "no-store" in reply["Cache-Control"]
    assert "messages" not in reply.cookies
    assert secret not in str([each.get_decoded() for each in Session.objects.all()])
    key = ApiKey.objects.get()
    for page in ("", f"{key.pk}/change/"):
        text = console.get(f"/admin/ppsr_api/apikey/{page}").text
        assert key.prefix in text
        assert secret not in text
        assert key.digest not in text


def test_a_revoked_key_stops_working(console):
    api = Api.with_key()
    console.post(f"/admin/ppsr_api/apikey/{ApiKey.objects.get().pk}/revoke/")
    assert api.send("GET", "items").status_code == 401


def test_a_hidden_column_cannot_be_filtered_on(console):
    assert console.get("/admin/ppsr_api/apikey/?digest__startswith=a").status_code == 400


@pytest.fixture
def log_in(database):
    User.objects.create_superuser("operator", password="right")

    def attempt(password, address="127.0.0.1", name="operator", **headers):
        form = {"username": name, "password": password, "next": "/admin/"}
        return Client(REMOTE_ADDR=address, **headers).post("/admin/login/", form)

    return attempt


def test_repeated_failures_lock_out_that_address_alone(log_in):
    for _ in range(login.ATTEMPTS):
        assert "Too many" not in log_in("wrong").text
    assert "Too many failed logins" in log_in("right").text
    assert log_in("right", "127.0.0.2").status_code == 302


def guesses(log_in, addresses, **options):
    """For each address, whether a wrong password from it was refused unchecked."""
    return ["Too many" in log_in("wrong", f"127.0.1.{n}", **options).text for n in addresses]


@pytest.mark.parametrize("name", ["operator", "nobody"])
def test_guesses_at_a_name_are_limited_across_addresses_whether_it_exists_or_not(
    log_in, monkeypatch, name
):
    monkeypatch.setattr(login, "NAME_ATTEMPTS", 2)
    assert guesses(log_in, [1], name=name) == [False]
    assert log_in("right").status_code == 302, "a login neither adds to the count nor clears it"
    assert guesses(log_in, [2, 3], name=name) == [False, True]
    assert guesses(log_in, [4], name="another") == [False]
    LoginAttempts.objects.update(ends_at=F("ends_at") - login.WINDOW)
    assert "Try again in 55 min" in log_in("right", "127.0.1.5", name=name).text
    LoginAttempts.objects.update(ends_at=F("ends_at") - login.NAME_WINDOW)
    assert guesses(log_in, [6], name=name) == [False]


def test_a_strangers_guesses_do_not_keep_an_operator_from_their_usual_address(log_in, monkeypatch):
    monkeypatch.setattr(login, "NAME_ATTEMPTS", 1)
    assert log_in("right").status_code == 302
    LoginAttempts.objects.update(ends_at=F("ends_at") - login.KNOWN_FOR + login.WINDOW)
    assert guesses(log_in, [1, 2]) == [False, True]
    assert "Too many" in log_in("right", "127.0.1.1").text
    assert log_in("right").status_code == 302


def test_a_login_forgives_earlier_failures(log_in, monkeypatch):
    monkeypatch.setattr(login, "ATTEMPTS", 2)
    for _ in range(2):
        log_in("wrong")
        assert log_in("right").status_code == 302


def test_operators_get_in_and_guesses_are_counted_while_redis_is_down(
    log_in, settings, tmp_path, monkeypatch
):
    settings.REDIS_URL = f"unix://{tmp_path}/gone"
    monkeypatch.setattr(login, "ATTEMPTS", 2)
    assert log_in("wrong").status_code == 200
    assert log_in("right").status_code == 302
    assert ["Too many" in log_in("wrong").text for _ in range(3)] == [False, False, True]
    LoginAttempts.objects.update(ends_at=F("ends_at") - login.WINDOW)
    assert log_in("right").status_code == 302


@pytest.mark.parametrize(
    ("is_behind_proxy", "first", "second", "is_same"),
    [
        (True, "192.0.2.1", "192.0.2.2", False),
        (True, "10.0.0.1, 192.0.2.1", "10.0.0.2, 192.0.2.1", True),
        (True, "2001:db8::1", "2001:db8::2", True),
        (True, "::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        (True, "invented", "other", True),
        (False, "192.0.2.1", "192.0.2.2", True),
    ],
)
def test_only_a_proxy_is_believed_about_who_is_guessing(
    log_in, settings, monkeypatch, is_behind_proxy, first, second, is_same
):
    monkeypatch.setattr(login, "ATTEMPTS", 1)
    if is_behind_proxy:
        settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    log_in("wrong", HTTP_X_FORWARDED_FOR=first)
    assert ("Too many" in log_in("right", HTTP_X_FORWARDED_FOR=second).text) == is_same
