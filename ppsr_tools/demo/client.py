"""A demo uses the product as an operator and a client app would: by commands and over HTTP."""

import subprocess
from pathlib import Path
from typing import Any

import httpx
from rich import box
from rich.table import Table

from ppsr_tools.stack import StackError, control

# An installed package carries the data, and a checkout has it in `fixtures`.
_PACKAGED = Path(__file__).parent / "data"
DATA = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "fixtures" / "demo"


def run(home: Path, *arguments: str | Path) -> str:
    """The command's result. Its progress shows."""
    argv, env = control.ppsr_command(home, *arguments)
    done = subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise StackError(f"`ppsr {' '.join(map(str, arguments))}` failed.")
    return done.stdout


def call(party: dict[str, Any], method: str, route: str, body: object = None, **query: Any) -> Any:
    """`party` is its entry in the stack's status."""
    response = httpx.request(
        method,
        f"{party['url']}/api/v1/{route}",
        params=query,
        json=body,
        headers={"Authorization": f"Bearer {party['api_key']}"},
        timeout=60,
        trust_env=False,
    )
    if not response.is_success:
        raise StackError(f"{method} {route} failed: {response.text}")
    return response.json() if response.content else None


def get(party: dict[str, Any], route: str, **query: Any) -> Any:
    return call(party, "GET", route, **query)


def new_table(title: str, *columns: str) -> Table:
    return Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE)
