"""The browser that the tests of pages share."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


def find_chromium():
    """Its path. Without one the test is skipped, except in CI, where it fails."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (found := [path for path in map(shutil.which, names) if path]):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("No Chromium is on the PATH. On Debian, run `sudo apt-get install chromium`.")
    return found[0]


@contextmanager
def launched(path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
