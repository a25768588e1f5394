import json
import re
import shlex
import subprocess
from pathlib import Path

from ppsr_tools.stack import control

CHECKOUT = Path(__file__).parents[2]


def test_the_tutorials_commands_do_what_it_says(home):
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/tutorial.md").read_text(), re.DOTALL)
    argv, env = control.ppsr_command(home.path)
    script = "\n".join([f'ppsr() {{ {shlex.join(argv)} "$@"; }}', *blocks])
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=CHECKOUT,
        env=env | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr

    lines = result.stdout.splitlines()
    answers = [json.loads(line) for line in lines if line.startswith('{"answer_id"')]
    assert [len(answer["items"]) for answer in answers] == [3] * script.count("\napi '")
    assert answers[-1]["social"] == "ready"
    assert answers[-1]["items"][0]["source"] == "social"
    shown = [line.partition(" (")[0] for line in lines if line.startswith("* ")]
    assert len(shown) == 6
    assert shown[0] not in shown[3:]
    assert home.processes() == []
