"""Programs that some tests need, and that a machine may lack."""

import os
import shutil

import pytest


def find_program(*names):
    """The first of these on the PATH. Without one the test is skipped, but in CI it fails."""
    if not (found := [path for path in map(shutil.which, names) if path]):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{names[0]} is not on the PATH. On Debian, run `sudo apt-get install {names[0]}`.")
    return found[0]
