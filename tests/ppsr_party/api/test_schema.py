"""The OpenAPI description is true, and its page works offline."""

import hypothesis
import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from hypothesis import strategies
from playwright.sync_api import expect
from schemathesis import GenerationMode as Mode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from osn_provider import partners
from tests.api import Api
from tests.shop import fill, likes

pytestmark = pytest.mark.slow

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLES = 14
# Generated ids name nothing, so half of the cases get these, and reach the code past the checks.
STORED = {"item_id": "space-1", "user_id": "space-fan-1", "post_id": "post", "partner": "shop"}
# Without a provider these can only refuse. tests/connections has them succeed.
NEED_A_PROVIDER = {"POST /api/v1/connections/start", "POST /api/v1/connections/finish"}
# No server's key may call this. tests/recommender/browser has it succeed.
NEED_A_TOKEN = {"POST /api/v1/tokens/merge"}


def with_stored_ids(part):
    if isinstance(part, list):
        return [with_stored_ids(each) for each in part]
    return {k: STORED.get(k, v) for k, v in part.items()} if isinstance(part, dict) else part


def run_examples(api, schema):
    """Sends each example of a request's body, and returns the labels of those operations."""
    posts = {path: each["post"] for path, each in schema["paths"].items() if "post" in each}
    ran = set()
    for path in sorted(posts, key=lambda path: "experiments" in path):
        content = posts[path].get("requestBody", {}).get("content", {}).get("application/json", {})
        for example in content.get("examples", {}).values():
            api.post(path.removeprefix("/api/v1/"), example["value"])
            ran.add(f"POST {path}")
    return ran


def test_generated_requests_find_no_server_error_and_no_mismatch(party, train):
    api = Api.with_key()
    if party == "recommender":
        fill(api)
        api.post("items", [{"item_id": f"book-00{n}"} for n in (1, 2)])
        train(clusters=2)
    else:
        partners.add(name="shop")
        api.post("posts", [{"post_id": "post", "account_id": "ann"}])
    schema = schemathesis.openapi.from_wsgi("/api/schema", get_wsgi_application())
    validate_schema(schema.raw_schema)
    assert not GENERATOR_STATS, "drf-spectacular had to guess"
    operations = [result.ok() for result in schema.get_all_operations()]
    succeeded = run_examples(api, schema.raw_schema)
    labels = {operation.label for operation in operations} - NEED_A_PROVIDER - NEED_A_TOKEN
    assert succeeded == {label for label in labels if label.startswith("POST")}
    if party == "recommender":
        assert api.records("items", item_id="example-item")[0]["hidden"] is False

    @hypothesis.settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.seed(0)
    @hypothesis.given(strategies.data())
    def probe(operation, mode, data):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        if data.draw(strategies.booleans()):
            case.query, case.body = with_stored_ids(case.query), with_stored_ids(case.body)
        send(case)

    def send(case):
        response = case.call(headers={"Authorization": f"Bearer {api.key}"})
        case.validate_response(response, checks=CHECKS)
        if response.status_code < 300:
            succeeded.add(case.operation.label)

    order = {"POST": 0, "GET": 1, "DELETE": 2}
    for operation in sorted(operations, key=lambda each: order.get(each.method.upper(), 0)):
        # A list by POST reads its parameters as `rerank` does, and cases are slow to generate.
        if operation.definition.raw["operationId"].endswith("_by_post"):
            continue
        if operation.method.upper() == "GET":
            # Generated queries may all happen to be refused, so a plain one goes first.
            required = [each.name for each in operation.query if each.is_required]
            send(operation.Case(query={name: STORED.get(name, "x") for name in required}))
        has_rules = operation.label in ("POST /api/v1/scenarios", "POST /api/v1/experiments")
        for mode in [Mode.POSITIVE] if has_rules else Mode:
            probe(operation, mode)
    assert succeeded == labels


def test_the_docs_page_sends_a_request_with_nothing_from_outside(chromium, api, live_server):
    api.post("items", [{"item_id": "dune", "title": "Dune"}])
    api.post("feedback", likes("ann", "dune"))
    outside = []

    def block(route):
        outside.append(route.request.url)
        route.abort()

    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith(live_server.url), block)
        page.goto(f"{live_server.url}/api/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(api.key)
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux button.btn-done").click()
        page.get_by_text("The most liked items", exact=True).click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("Dune", timeout=60_000)
    assert outside == []
