"""An item's own vector places it among the others, with or without any words."""

import io

import numpy as np
import pytest
from django.core.management import call_command

from recommender.models import Item
from tests.shop import likes

TOPICS, EACH = 6, 30


def embedding(topic, seed):
    """Every one is near every other, as those of many text models are."""
    noise = np.random.default_rng(seed).normal(0, 0.15, 24)
    return (5 + np.eye(24)[topic] + noise).tolist()


def topic_of(item_id):
    return int(item_id.split("-")[0])


@pytest.fixture
def pictures(api, train):
    pairs = [(topic, n) for n in range(EACH) for topic in range(TOPICS)]
    items = [{"item_id": f"{t}-{n}", "embedding": embedding(t, [t, n])} for t, n in pairs]
    api.post("items", items)
    rng = np.random.default_rng(0)
    for user in range(60):
        liked = [f"{user % TOPICS}-{n}" for n in rng.permutation(EACH // 2)[:4]]
        api.post("feedback", likes(f"u{user}", *liked))
    train()
    return api


def test_items_without_words_or_feedback_are_similar_by_their_embeddings(pictures):
    for topic in range(TOPICS):
        similar = pictures.ids("similar-items", item_id=f"{topic}-{EACH - 1}", fallback=False, n=99)
        assert len(similar) >= 10
        assert {topic_of(item) for item in similar} == {topic}


def test_a_new_embedding_ranks_its_item_and_steers_a_list_without_a_training(pictures):
    for topic in (2, 5):
        pictures.post("items", [{"item_id": "9-new", "embedding": embedding(topic, 99)}])
        steered = pictures.ids(recent="9-new", n=5)
        assert [topic_of(item) for item in steered] == [topic] * 5
        assert "9-new" in pictures.ids(user_id=f"u{topic}", n=30)
        assert "9-new" not in pictures.ids(user_id="u0", n=30)


def test_embeddings_of_another_length_are_left_out_and_the_training_says_so(pictures, train):
    pictures.post("items", [{"item_id": "9-odd", "embedding": [1, 2, 3]}])
    assert pictures.ids("similar-items", item_id="9-odd", fallback=False) == []
    warning = train().result["warning"]
    assert warning == "Most embeddings have 24 numbers. 1 that do not were left out."


def load(folder, cell):
    (folder / "items.csv").write_text(f'item_id,embedding\na,"{cell}"\nb,\n')
    call_command("load", folder, stdout=io.StringIO())


@pytest.mark.parametrize(
    "cell",
    [
        "[-0.5, 1e-3, 2]",
        "[-5.e-01  1.e-03\n  2.e+00]",
        "{-0.5,0.001,2}",
        "-0.5|0.001|2",
        "-0.5; 0.001; 2",
        "-0.5 0.001 2",
    ],
)
def test_a_file_may_have_an_embedding_as_its_tools_write_one(api, tmp_path, cell):
    load(tmp_path, cell)
    call_command("export", tmp_path / "out", stdout=io.StringIO())
    Item.objects.all().delete()
    call_command("load", tmp_path / "out", stdout=io.StringIO())
    stored = dict(Item.objects.values_list("external_id", "embedding"))
    assert stored == {"a": [-0.5, 0.001, 2], "b": []}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("0,5 0,25", "a point before their decimals"),
        ("0,5|0,25", "a point before their decimals"),
        ("[0,5, -0,25]", "a point before their decimals"),
        ("[0.1 0.2 ... 0.3]", "numpy has shortened it"),
        ([1e20, 1], "at most 1e+15"),
        ("nan, 1", "a finite number"),
        ([1, True], "a finite number"),
        ([[1, 2], [3, 4]], "a finite number"),
        (0.5, "a list of numbers"),
        ([0] * 8193, "more than 8,192 numbers"),
    ],
)
def test_what_is_no_embedding_is_refused_with_its_cause(api, value, words):
    refusal = api.send("POST", "items", [{"item_id": "a", "embedding": value}])
    assert refusal.status_code == 400
    assert words in refusal.json()["errors"][0]["detail"]
