from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation import terms
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item
from ppsr.federation.extraction import Contributions, assemble, draw_cohort, listed_features, recode
from ppsr.federation.preview import preview
from ppsr.federation.upload import Cohort, Upload
from tests.federations import (
    TERMS,
    coded_data,
    invented_member,
    keys_of,
    liking,
    no_noise,
    seeded_upload,
)


def exact(own):
    """At this μ, the thresholds on noisy sums let small groups and items through."""
    return draw_cohort(own, 10, no_noise)


def test_without_noise_a_preview_gives_about_the_true_counts():
    table = np.zeros((100, 8), dtype=bool)
    table[:50, :4], table[50:, 4:] = True, True
    own = liking(table, [{"sex": "f", "age": 30}] * 50 + [{"sex": "m"}] * 50)

    shown = preview(exact(own), own)

    groups = {group.name: group for group in shown.groups}
    assert {name: group.users for name, group in groups.items()} == {
        "people": 100,
        "people with sex m": 50,
        "people with sex f": 50,
        "people aged 25–34": 50,
        "people aged 25–34 with sex f": 50,
    }
    assert {likes for _, likes in groups["people"].items} == {50}
    assert dict(groups["people with sex m"].items[:4]) == {f"i{n}": 50 for n in range(4, 8)}
    assert [(a < "i4") == (b < "i4") for a, b, _ in shown.pairs[:12]] == [True] * 12
    assert "50 people with sex m: i" in str(shown)


def test_a_preview_states_the_guarantee(members, uploads):
    shown = str(preview(uploads["a"].cohorts[0], members["a"]))

    assert "with μ = 1." in shown
    assert "at most 76% of the time" in shown


def test_a_user_with_many_likes_counts_for_no_more_than_one_with_few():
    table = np.zeros((2, 400), dtype=bool)
    table[0, :4], table[1, 144:] = True, True

    assert np.square(exact(liking(table)).item_likes).sum() == 2


def test_an_upload_holds_nothing_readable():
    data = invented_member(0)
    own = CodedData.of(data, TERMS, keys_of("a"))

    body = seeded_upload(own).encode()

    words = [*data.user_ids, "female", "north", "25–34", "region", "Title", "isbn", "genre"]
    assert not [word for word in words if word.encode() in body]
    assert own.keys.shared not in body
    assert own.keys.secret not in body
    assert own.user_digests[0].tobytes() not in body


def test_items_match_only_on_their_shared_id():
    items = [Item("1"), Item("2", "isbn:9")]
    ours = liking(np.ones((1, 2)), items=items)
    theirs = liking(np.ones((1, 2)), items=[items[0], Item("other", "isbn:9")], name="b")

    (common,) = np.intersect1d(ours.items, theirs.items).tolist()

    assert ours.labels[common].id == "2"


def test_two_editions_of_one_item_are_liked_once():
    own = liking(np.ones((40, 2)), items=[Item("1", "isbn:9"), Item("2", "isbn:9")])

    assert exact(own).item_likes.tolist() == [40]


def facts_in(upload, own):
    return {tuple(own.names[code] for code in fact) for fact in upload.facts.tolist()}


def test_hidden_items_and_facts_about_users_stay_home():
    shared = {("1", "by", "Ann"), ("Ann", "wrote", "1")}
    of_users = [("u0", "owns", "1"), ("1", "bought by", "u0"), ("u0", "by", "Ann")]
    facts = [*shared, *of_users, ("2", "by", "Ann"), ("1", "by", "2")]
    items = [Item("1"), Item("2", hidden=True)]
    own = liking(np.ones((40, 2)), items=items, facts=facts, relations=["by", "wrote"])

    upload = assemble([exact(own)], own)

    assert [label.id for label in own.keys.unseal(upload.labels).values()] == ["1"]
    assert facts_in(upload, own) == shared


@pytest.mark.parametrize("relations", [[], ["year"]])
@pytest.mark.parametrize("user_id", ["1995", "year", "i0"])
def test_an_upload_does_not_depend_on_the_users_ids(relations, user_id):
    facts = [("i0", "year", "1995"), ("i1", "bought by", "1995")]
    data = replace(invented_member(0), facts=facts, catalogue_relations=relations)
    renamed = replace(data, user_ids=[user_id, *data.user_ids[1:]])
    without, with_them = (CodedData.of(each, TERMS, keys_of(0)) for each in (data, renamed))

    def sent(own):
        return assemble([replace(exact(own), id=bytes(16))], own)

    assert sent(without).encode() == sent(with_them).encode()
    assert facts_in(sent(with_them), with_them) == {("Title 0", tie, "1995") for tie in relations}


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (19, 5)])
def test_a_draw_of_next_to_nobody_is_still_a_valid_upload(shape):
    upload = Upload.decode(seeded_upload(liking(np.ones(shape))).encode())

    assert upload.cohorts[0].catalogue == shape[1]


def test_a_large_member_keeps_its_best_within_the_limits(monkeypatch, members):
    limits = {"MOST_ITEMS": 30, "MOST_CORE_ITEMS": 10, "MOST_GROUPS": 4, "MOST_FACTS": 12}
    for name, limit in limits.items():
        monkeypatch.setattr(terms, name, limit)

    upload = Upload.decode(assemble([exact(members["a"])], members["a"]).encode())

    [cohort] = upload.cohorts
    found = cohort.items, cohort.core, cohort.groups, upload.facts
    assert [len(array) for array in found] == list(limits.values())
    best = np.sort(Contributions(members["a"]).item_likes())[-10:]
    assert np.array_equal(np.sort(cohort.item_likes[cohort.core]), best)
    assert np.isin(cohort.items[cohort.core], upload.facts).all()


@pytest.mark.parametrize("shared", [True, False])
def test_a_new_key_changes_every_code_and_no_count(shared):
    data, old = invented_member(0, shared=shared), keys_of(0)
    new = Keys(b"another key", old.secret)
    own = CodedData.of(data, TERMS, old)
    cohort = exact(own)

    recoded = recode(cohort, listed_features(cohort, own), data.items, old, new)

    assert recoded.encode() == replace(exact(CodedData.of(data, TERMS, new)), id=cohort.id).encode()
    assert not np.isin(recoded.items, cohort.items).any()


def test_a_cohort_can_be_recoded_after_its_data_has_gone():
    cohort, new = exact(coded_data(0)), Keys(b"another key", keys_of(0).secret)

    recoded = Cohort.decode(recode(cohort, [], [], keys_of(0), new).encode())

    assert sorted(recoded.group_likes.flat) == sorted(cohort.group_likes.flat)
