"""What a party's processes are told: their env files and their environment."""

import os
from pathlib import Path

from ppsr_party.home import generated_env_file, operator_env_file
from ppsr_tools.stack.broker import redis_url
from ppsr_tools.stack.files import write_private
from ppsr_tools.stack.parties import OWN_SECRETS, Party
from ppsr_tools.stack.postgres import database_url
from ppsr_tools.stack.state import State

# The caller's shell may be set up for another deployment, whose addresses and secrets these hold.
WITHHELD_NAMES = {"DATABASE_URL", "REDIS_URL", "PPSR_PARTY", *OWN_SECRETS}
WITHHELD_PREFIXES = ("PG", "CELERY_", "GUNICORN_", "DJANGO_")


def write_env_files(home: Path, party: Party, state: State) -> None:
    kept = state.parties[party.name]
    generated = generated_env_file(home, party.name)
    operators = operator_env_file(home, party.name)
    generated.parent.mkdir(mode=0o700, exist_ok=True)
    if not operators.exists():
        write_private(
            operators,
            f"# Your settings for this party, as NAME=value lines. They apply after\n"
            f"# `ppsr stop {party.name}` and `ppsr start {party.name}`.\n",
        )
    values = {
        "DATABASE_URL": database_url(state.postgres.port, party.name, kept.database_password),
        "REDIS_URL": redis_url(kept.redis.port, kept.redis.password),
        "PPSR_HTTPS": "false",
        **kept.own_secrets,
    }
    write_private(
        generated,
        f"# Rewritten by every `ppsr up`. Your own settings go in {operators.name}.\n"
        + "".join(f"{name}={value}\n" for name, value in values.items()),
    )


def home_environment(home: Path) -> dict[str, str]:
    """This process's environment without any party's secrets: each reads its own from `home`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in WITHHELD_NAMES and not name.startswith(WITHHELD_PREFIXES)
    }
    # Or each of a dozen processes would compile Django and SciPy again as it starts.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return inherited | {"PPSR_HOME": str(home)}


def party_environment(home: Path, party: Party) -> dict[str, str]:
    return home_environment(home) | party.environment | {"PYTHONUNBUFFERED": "1"}
