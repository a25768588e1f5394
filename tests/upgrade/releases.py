"""The releases whose data must open, and how to run their code."""

import os
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.upgrade.homes import CHECKOUT, environment, succeed


@dataclass(frozen=True)
class Release:
    version: str
    commit: str

    def __str__(self):
        return self.version

    def is_at_least(self, version):
        return self in releases_since(version)


# Newest first. Only the commit tells them apart: the code of 0.2.0 still calls itself 0.1.0.
RELEASES = [Release("0.2.0", "d05fc96"), Release("0.1.0", "393ba2d")]


def releases_since(version):
    """That release and the later ones."""
    versions = [release.version for release in RELEASES]
    return RELEASES[: versions.index(version) + 1]


def install(release, folder):
    """Returns the released source, with its `ppsr` command in `.venv/bin`.

    It runs on its own locked packages. Those that are still locked at the same version come from
    the tests' own environment, where they are installed and compiled already.
    """
    source = folder / release.commit
    _unpack(release, source)
    programs = source / ".venv/bin"
    venv.create(programs.parent, symlinks=True)
    own_packages = sysconfig.get_path("purelib", "venv", {"base": programs.parent})
    # Python reads no .pth file in the folders that this one names, so today's code stays out.
    Path(own_packages, "release.pth").write_text(f"{source}\n{sysconfig.get_path('purelib')}\n")
    (programs / "ppsr").write_text('#!/bin/sh\nexec "${0%/*}/python" -P -m ppsr_site "$@"\n')
    (programs / "ppsr").chmod(0o755)

    if others := _pins(source / "requirements.lock") - _pins(CHECKOUT / "requirements-dev.lock"):
        pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
        succeed([*pip, "install", "--quiet", "--no-deps", *others], env=environment())
    return source


def _unpack(release, source):
    source.mkdir(exist_ok=True)
    archive = source / "release.tar"
    try:
        git = ["git", "archive", "--output", archive, release.commit]
        subprocess.run(git, cwd=CHECKOUT, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"The upgrade test needs git, and a history that has commit {release.commit}.")
    succeed(["tar", "-xf", archive], cwd=source)


def _pins(lock):
    return set(lock.read_text().splitlines())
