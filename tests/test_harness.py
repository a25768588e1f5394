"""What the suite does between tests, on a machine with no browser, and with a test that hangs."""

import signal

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.contrib.contenttypes.models import ContentType

from tests.databases import empty_database
from tests.programs import find_program
from tests.shop import fill


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_browser_skips_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    with pytest.raises(BaseException, match="apt-get install chromium") as raised:
        find_program("chromium")
    assert raised.type is outcome.Exception


def test_every_test_runs_under_a_time_limit():
    seconds_left, _ = signal.getitimer(signal.ITIMER_REAL)
    assert seconds_left > 0


def test_a_test_leaves_the_next_one_only_what_migrations_store(api):
    permissions = Permission.objects.count()
    fill(api)
    User.objects.create(username="olga").user_permissions.set(Permission.objects.all())
    empty_database()
    models = apps.get_models(include_auto_created=True)
    assert {model for model in models if model._base_manager.exists()} == {ContentType, Permission}
    assert Permission.objects.count() == permissions
