import json

import pytest

pytestmark = pytest.mark.slow


def test_the_tutorials_commands_do_what_it_says(home):
    script, printed = home.run_page("tutorial.md")
    lines = printed.splitlines()
    answers = [json.loads(line) for line in lines if line.startswith('{"answer_id"')]
    assert [len(answer["items"]) for answer in answers] == [3] * script.count("\napi '")
    assert answers[-1]["social"] == "ready"
    assert answers[-1]["items"][0]["source"] == "social"
    (page,) = (json.loads(line) for line in lines if line.startswith('{"rows"'))
    assert len({item["item_id"] for row in page["rows"] for item in row["items"]}) == 6
    shown = [line.partition(" (")[0] for line in lines if line.startswith("* ")]
    assert len(shown) == 6
    assert shown[0] not in shown[3:]
    assert home.processes() == []
