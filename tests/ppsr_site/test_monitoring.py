import json
import logging
import uuid

import pytest
from django.db import connection
from prometheus_client.parser import text_string_to_metric_families

from ppsr_site.monitoring.middleware import JsonFormatter
from tests.api import Api
from tests.shop import fill
from workers import jobs

NAME = "canary"


@pytest.fixture
def lines():
    class Keeper(logging.Handler):
        def emit(self, record):
            kept.append(json.loads(JsonFormatter().format(record)))

    kept, handler = [], Keeper()
    logging.getLogger().addHandler(handler)
    yield kept
    logging.getLogger().removeHandler(handler)


def scrape(api):
    response = api.client.get("/metrics", headers={"Accept": "text/plain;version=0.0.4"})
    assert response.status_code == 200
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_a_request_has_one_line_with_the_id_that_its_answer_carries(api, lines):
    response = api.send("GET", "recommendations", user_id="ann")
    (line,) = lines
    assert line["request_id"] == response["X-Request-ID"]
    assert (line["method"], line["route"], line["status"]) == (
        "GET",
        "/api/v1/recommendations",
        200,
    )
    assert api.send("GET", "items")["X-Request-ID"] != line["request_id"]
    given = str(uuid.uuid4())
    assert api.client.get("/", headers={"X-Request-ID": given})["X-Request-ID"] == given


def test_the_id_follows_into_a_job(api, lines, monkeypatch):
    def enqueue(*_):
        jobs.enqueue("greet", queue="batch")

    monkeypatch.setattr("ppsr_party.api.records.RecordsView.erase", enqueue)
    request_id = api.send("DELETE", "items", item_id="any")["X-Request-ID"]
    jobs.run_next("batch", {"greet": lambda lease: lease.finish()})
    assert [line["request_id"] for line in lines] == [request_id] * 3
    assert (lines[-1]["job"].split()[0], lines[-1]["message"]) == ("greet", "Ended as done.")


def test_nothing_that_a_client_sent_is_in_a_log_or_a_metric(api, lines, monkeypatch):
    def fail(*_):
        try:
            connection.cursor().execute("SELECT %s::uuid", [NAME])
        except Exception as error:
            raise KeyError(NAME) from error

    api.client.raise_request_exception = False
    monkeypatch.setattr("ppsr_party.api.records.RecordsView.erase", fail)
    statuses = [
        api.send("GET", "recommendations", user_id=NAME).status_code,
        api.send("GET", f"users/{NAME}").status_code,
        api.send(NAME, "users").status_code,
        api.send("DELETE", "items", item_id=NAME).status_code,
        Api(NAME).send("GET", "users").status_code,
        api.client.get("/", headers={"Host": NAME, "X-Request-ID": NAME}).status_code,
        api.client.get(f"/admin/recommender/user/{NAME}/change/?q={NAME}").status_code,
    ]
    jobs.enqueue("fail", queue="batch")
    jobs.run_next("batch", {"fail": fail})
    assert statuses == [200, 404, 405, 500, 401, 400, 302]
    written = json.dumps(lines) + str(scrape(api))
    assert NAME not in written.lower()
    assert api.key not in written

    failures = [line["errors"] for line in lines if "KeyError" in str(line)]
    assert len(failures) == 2
    for first, cause, *_ in failures:
        assert first["frames"][-1].endswith(" in fail")
        assert cause["error"] == "InvalidTextRepresentation: SQLSTATE 22P02"


def test_metrics_count_requests_and_show_the_queues_and_the_model(api, train):
    scraper, series = Api.with_key(["metrics"]), ("GET", "/api/v1/popular-items", "200")
    before = scrape(scraper)
    assert ("ppsr_model_age_seconds",) not in before
    fill(api)
    train(clusters=2)
    api.get("popular-items")
    jobs.enqueue("unknown", queue="batch")
    jobs.run_next("batch", {})
    jobs.enqueue("waiting", queue="exchange")

    after = scrape(scraper)
    for key in [("ppsr_requests_total", *series), ("ppsr_request_seconds_count", series[1])]:
        assert after[key] == before.get(key, 0) + 1
    assert [after["ppsr_jobs", queue, "queued"] for queue in ("exchange", "batch")] == [1, 0]
    assert after["ppsr_queue_age_seconds", "exchange"] > after["ppsr_queue_age_seconds", "batch"]
    assert after["ppsr_jobs_ended", "unknown", "failed"] == 1
    assert after["ppsr_model_age_seconds",] > 0


def test_a_metrics_key_opens_nothing_else_and_a_list_key_no_metrics(database):
    assert Api.with_key(["metrics"]).send("GET", "users").status_code == 403
    assert Api.with_key(["recommend"]).client.get("/metrics").status_code == 403
