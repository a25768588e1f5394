import numpy as np
import pytest

from ppsr.feedback import EVENT, TYPES, FeedbackConfig, interpret, opinions

DEFAULTS = FeedbackConfig()
DECLARED = {"wishlist": 1.5, "share": 0.5, "hover": 0, "skip": -0.5}
CODES = {name: code for code, name in enumerate(TYPES)} | {
    name: 2**31 - place for place, name in enumerate(DECLARED, 1)
}


def about_one_item(*rows, config=DEFAULTS):
    """Rows are (type, value), oldest first."""
    events = [
        (1, 2, CODES[kind], value, time, 1, 0, DECLARED.get(kind, 0))
        for time, (kind, value) in enumerate(rows)
    ]
    found = opinions(np.array(events[::-1], EVENT), config)
    return found.strengths.item(), found.likings.item()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("rating", 5)], (1, 1)),
        ([("rating", 4)], (1, 0.8)),
        ([("rating", 3)], (0, 0)),
        ([("rating", 2)], (-1, 0)),
        ([("play", 5000)], (1, 1)),
        ([("play", 0)], (0, 0)),
        ([("view", 1)], (0.2, 0)),
        ([("view", 1), ("purchase", 1), ("like", 1)], (2, 1)),
        ([("dislike", 1), ("purchase", 1)], (-1, 0)),
        ([("like", 1), ("dislike", 1)], (-1, 0)),
        ([("dislike", 1), ("like", 1)], (1, 1)),
        ([("like", 1), ("dislike", 0)], (1, 1)),
        ([("rating", 1), ("play", 9)], (-1, 0)),
        ([("rating", 5), ("rating", 3)], (0, 0)),
        ([("click", 1), ("cart", 1)], (0.7, 0)),
        ([("purchase", 1), ("return", 1)], (0, 0)),
        ([("purchase", 1), ("purchase", 1), ("return", 1)], (2, 1)),
        ([("return", 1), ("purchase", 1)], (2, 1)),
        ([("wishlist", 1)], (1.5, 1)),
        ([("wishlist", 1), ("wishlist", 0)], (0, 0)),
        ([("wishlist", 1), ("share", 1), ("hover", 1)], (1.5, 1)),
        ([("share", 1), ("view", 1)], (0.5, 0)),
        ([("hover", 1)], (0, 0)),
        ([("wishlist", 1), ("skip", 1), ("share", 1)], (-0.5, 0)),
        ([("skip", 1), ("wishlist", 1)], (1.5, 1)),
        ([("view", 1), ("impression", 1)], (0.2, 0)),
    ],
)
def test_what_rows_say_together(rows, expected):
    assert about_one_item(*rows) == pytest.approx(expected)


def test_of_two_verdicts_at_one_time_the_later_row_counts():
    events = np.array(
        [(1, 2, TYPES.index(kind), 1, 7, 1, 0, 0) for kind in ("like", "dislike")], EVENT
    )
    assert opinions(events, DEFAULTS).strengths.tolist() == [-1]
    assert opinions(events[::-1], DEFAULTS).strengths.tolist() == [1]


def test_ratings_are_read_on_the_configured_scale():
    config = FeedbackConfig(rating_scale=10)
    assert about_one_item(("rating", 4), config=config) == (-1, 0)
    assert about_one_item(("rating", 8), config=config) == (1, 0.8)


def test_each_pair_appears_once_and_in_order():
    pairs = [(2, 1), (1, 3), (1, 1), (2, 1)]
    events = [(user, item, kind + 1, 1, 0, 1, 0, 0) for kind, (user, item) in enumerate(pairs)]
    found = opinions(np.array(events, EVENT), DEFAULTS)
    assert list(zip(found.users, found.items, strict=True)) == [(1, 1), (1, 3), (2, 1)]


def test_an_orders_lines_for_one_item_are_one_purchase():
    def read(*rows):
        """Rows are (type, time, quantity, order)."""
        events = [(1, 2, CODES[kind], 1, *rest, 0) for kind, *rest in rows]
        found, actions = interpret(np.array(events, EVENT), DEFAULTS)
        return found.strengths.tolist(), actions["uses"].tolist()

    first, returned = ("purchase", 5, 1, 7), ("return", 9, 3, 0)
    assert read(first, ("purchase", 5, 3, 7), returned) == ([0.5], [1])
    assert read(first, ("purchase", 5, 3, 8)) == ([2], [1, 1])
    assert read(first, ("purchase", 6, 3, 7)) == ([2], [1, 1])


def test_an_impression_gives_no_opinion():
    events = [
        (1, item, CODES[kind], 1, 0, 1, 0, 0) for item, kind in enumerate(["impression", "view"])
    ]
    assert opinions(np.array(events, EVENT), DEFAULTS).items.tolist() == [1]
    assert len(opinions(np.array(events[:1], EVENT), DEFAULTS).items) == 0


def test_no_feedback_gives_no_opinions():
    assert len(opinions(np.array([], EVENT), DEFAULTS).strengths) == 0


def test_a_liked_item_never_rounds_down_to_no_preference():
    events = [(1, stars, TYPES.index("rating"), stars, 0, 1, 0, 0) for stars in (3, 4, 5)]
    found = opinions(np.array(events, EVENT), DEFAULTS)
    assert found.preferences(1).tolist() == [0, 1, 1]
    assert found.preferences(5).tolist() == [0, 4, 5]


@pytest.mark.parametrize("setting", [{"rating_scale": 0}, {"like": float("nan")}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValueError, match="must be finite"):
        FeedbackConfig(**setting)
