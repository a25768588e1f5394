"""Where PPSR keeps its state. The settings import this, so it stays light."""

import os
from pathlib import Path

# The DATABASE_URL of a command that can work without one.
NO_DATABASE = "postgresql:////nonexistent/offline"


def home() -> Path:
    """`$PPSR_HOME`, or else the user's data folder. It need not exist."""
    if chosen := os.environ.get("PPSR_HOME"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share").resolve() / "ppsr"


def operator_env_file(root: Path, party: str) -> Path:
    return root / party / "settings.env"


def generated_env_file(root: Path, party: str) -> Path:
    return root / party / "stack.env"


def sync_folder(folder: Path) -> None:
    """Without this, a power cut may undo a rename in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
