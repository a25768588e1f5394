"""The references name everything that there is. `./run docs` checks the links."""

import dataclasses
import re
from pathlib import Path

from django.conf import settings

from ppsr_site.settings.names import KNOWN

CHECKOUT = Path(__file__).parents[1]
# Only the local stack sets this, to tell its members apart.
INTERNAL = {"PPSR_PARTY"}


def test_every_command_is_in_the_reference():
    files = (path for path in CHECKOUT.glob("[!.]*/**/management/commands/[!_]*.py"))
    names = {path.stem.replace("_", "-") for path in files}
    reference = (CHECKOUT / "docs/commands.md").read_text()
    assert "load" in names
    assert {name for name in names if not re.search(rf"[` ]{name}[` ]", reference)} == set()


def test_every_setting_is_in_the_reference():
    source = "".join(path.read_text() for path in CHECKOUT.glob("ppsr_site/settings/*.py"))
    names = set(re.findall(r'"(PPSR_\w+)"', source)) - INTERNAL
    for group in set(re.findall(r'config_from\("(\w+)"', source)):
        names.remove(group)
        names |= {f"{group}_{f.name.upper()}" for f in dataclasses.fields(getattr(settings, group))}
    assert names <= KNOWN, "Add it to ppsr_site/settings/names.py."
    reference = "".join(
        (CHECKOUT / f"docs/{page}.md").read_text() for page in ("settings", "similarity")
    )
    assert {name for name in names if f"`{name}`" not in reference} == set()


def test_every_test_that_the_threat_model_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (CHECKOUT / "docs/threat-model.md").read_text()))
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/**/test_*.py"))
    assert len(named) > 20
    assert named - set(re.findall(r"^def (test_\w+)", tests, re.MULTILINE)) == set()
