"""The command in a home where no stack has ever run."""

import pytest

from ppsr_site import cli


@pytest.mark.parametrize("arguments", [[], ["--help"], ["provider", "--help"]])
def test_help_describes_the_product(home, arguments):
    assert "provider add-partner" in home.run(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["load", "provider create-key"])
def test_a_commands_help_needs_no_stack(home, command):
    assert home.run(*command.split(), "--help").startswith("usage: ppsr")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "provider migrate", "status", "stop provider"])
def test_a_command_without_a_stack_gives_one_line(home, command):
    result = home.attempt(*command.split())
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert "`ppsr up`" in line


def test_down_has_nothing_to_do(home):
    home.run("down")
    assert not home.path.exists()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("member b load data", "has no member 'b'"),
        ("member ../provider migrate", "has no member"),
        ("up --members 4", "--features sex,age"),
        ("up --members 1 --features sex", "from 2 to 26"),
        ("up --members 4 --features user_id", "cannot be a feature"),
    ],
)
def test_a_federation_that_cannot_be_is_refused_at_once(
    tmp_path, monkeypatch, capsys, arguments, why
):
    monkeypatch.setenv("PPSR_HOME", str(tmp_path))
    assert cli.main(arguments.split()) == 1
    assert why in capsys.readouterr().err
    assert not (tmp_path / "stack.json").exists()
