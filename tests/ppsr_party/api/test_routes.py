"""Every route that a party has, found by walking its URL configuration."""

import re
import uuid

from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize

OPEN = {"/health/live", "/health/ready", "/admin/login/", "/api/schema", "/api/docs"}
# These take a member's own sign-in, which tests/connections/test_pages.py checks.
MEMBERS_PAGES = {
    "/connections/",
    "/connections/authorize",
    "/connections/sign-in",
    "/connections/signed-in",
    "/connections/sign-out",
    "/connections/1/disconnect",
    "/connections/my-data.json",
}
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SAMPLES = ("1", "auth", str(uuid.UUID(int=1)))


def expressions(patterns, prefix=""):
    for each in patterns:
        expression = prefix + each.pattern.regex.pattern.removeprefix("^")
        if isinstance(each, URLResolver):
            yield from expressions(each.url_patterns, expression)
        else:
            yield expression


def example(expression):
    """A path that matches. A route that no sample fits fails the test, and is not skipped."""
    template, names = normalize(expression)[0]
    groups = dict(re.findall(r"\(\?P<(\w+)>([^)]*)\)", expression))
    values = {
        name: next(
            each
            for each in (*SAMPLES, *groups[name].split("|"))
            if re.fullmatch(groups[name], each)
        )
        for name in names
    }
    assert re.fullmatch(expression, template % values)
    return "/" + template % values


def is_refused(client, method, path):
    response = client.generic(method, path)
    if response.status_code == 302:
        target = response["Location"].partition("?")[0]
        return target == "/admin/login/" or is_refused(client, "GET", target)
    return response.status_code == 401


def test_only_health_login_docs_and_members_pages_answer_without_credentials(party):
    paths = {example(each) for each in expressions(get_resolver().url_patterns)}
    assert {"admin", ""} <= {resolve(path).namespace for path in paths}
    client = Client()
    answering = {
        path for path in paths for method in METHODS if not is_refused(client, method, path)
    }
    assert answering == (OPEN | MEMBERS_PAGES if party == "provider" else OPEN)
    assert all(client.get(path).status_code == 200 for path in OPEN)


def test_neither_kind_of_credential_opens_the_others_routes(api, admin_client):
    assert is_refused(api.client, "GET", "/admin/")
    assert is_refused(admin_client, "GET", "/api/v1/users")
