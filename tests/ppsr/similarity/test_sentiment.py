import pytest

from ppsr.similarity.sentiment import CHARACTERS_READ, is_positive


@pytest.mark.parametrize(
    "text", ["I love this record", "Not bad at all!", "😍", "👍", "👍🏾", "❤️", "great🚗"]
)
def test_approval_is_positive(text):
    assert is_positive(text)


@pytest.mark.parametrize(
    "text",
    [
        "An awful record",
        "This is not good",
        "It came out in May",
        "",
        "💔",
        "👎",
        "❤️\u200d🩹💔💔",
        "🎁",
    ],
)
def test_disapproval_and_plain_statements_are_not(text):
    assert not is_positive(text)


def test_only_the_opening_is_read():
    assert not is_positive("x " * (CHARACTERS_READ // 2) + "wonderful")
