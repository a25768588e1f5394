import json
from functools import partial
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from ppsr.exchange.blinding import BlindingConfig
from ppsr.exchange.epoch import EpochConfig
from ppsr_tools.study.audit.simulation import Effort
from ppsr_tools.study.management.commands import audit

DEMO = Path(__file__).parents[2] / "fixtures" / "demo"


@pytest.fixture(autouse=True)
def quick(settings, monkeypatch):
    settings.PPSR_EPOCH = EpochConfig(candidates=40)
    settings.PPSR_BLINDING = BlindingConfig(slots=40)
    monkeypatch.setattr(audit, "Effort", partial(Effort, 30, 2, 1, 1, 1, victims=20, epochs=2))


def test_tables_show_both_protocols():
    call_command("audit", DEMO, "--method=direct", stdout=(out := StringIO()))
    printed = out.getvalue()
    assert "40 candidates, 30 targets" in printed
    assert printed.count("Algorithm 2") == 3
    assert printed.endswith("pass: 7, fail: 0, too small to judge: 3\n")


@pytest.mark.slow
def test_the_sketch_exchange_is_audited_by_default_with_the_providers_mu():
    with pytest.raises(CommandError, match="failed: noise, aimed_rows"):
        call_command("audit", DEMO, "--mu=2", stdout=(out := StringIO()))
    assert "30 targets, μ = 2" in out.getvalue()


def test_the_operators_weak_settings_fail_after_the_json_is_printed(settings):
    settings.PPSR_BLINDING = BlindingConfig(epsilon=8, slots=40)
    out = StringIO()
    with pytest.raises(CommandError, match="failed: noise, list_length") as failure:
        call_command("audit", DEMO, "--json", "--method=direct", "--list-length=30", stdout=out)
    assert failure.value.returncode == 1
    report = json.loads(out.getvalue())
    assert report["passed"] is False
    found = {finding["name"]: finding for finding in report["sections"][0]["findings"]}
    assert found["list_length"]["ours"] == 30
    assert found["list_length"]["verdict"] == "fail"
    assert found["shuffle"]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([DEMO / "recommender"], "must hold the folders"),
        ([DEMO, "--list-length=0"], "at least 1"),
        ([DEMO, "--mu=nan"], "--mu must be"),
    ],
)
def test_what_cannot_be_audited_has_its_own_exit_status(arguments, message):
    with pytest.raises(CommandError, match=message) as failure:
        call_command("audit", *arguments)
    assert failure.value.returncode == 2
