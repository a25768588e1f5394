"""Programs that some tests need, and that a machine may lack."""

import os
import shutil
from pathlib import Path

import pytest

JS_CLIENT = Path(__file__).parents[1] / "clients/js"


def find_program(*names):
    """The first of these on the PATH. Without one the test is skipped, but in CI it fails."""
    if not (found := [path for path in map(shutil.which, names) if path]):
        _do_without(
            f"{names[0]} is not on the PATH. On Debian, run `sudo apt-get install {names[0]}`."
        )
    return found[0]


def find_node_file(path):
    """Of a package that the JavaScript client is checked with."""
    if not (found := JS_CLIENT / "node_modules" / path).exists():
        _do_without(f"{path} is missing. Run `npm ci` in clients/js.")
    return found


def _do_without(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
