from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation import terms
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item, MemberData
from ppsr.federation.extraction import extract, recode, turnover
from ppsr.federation.preview import preview
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from ppsr.feedback import Opinions
from tests.federations import TERMS, coded_data, invented_member, keys_of, seeded_upload


def no_noise(size):
    return (2**63).to_bytes(8, "little") * (size // 8)


def liking(table, features=None, items=None, facts=(), name="a"):
    users, liked = np.nonzero(table)
    data = MemberData(
        [f"u{user}" for user in range(len(table))],
        features or [{}] * len(table),
        items or [Item(f"i{item}") for item in range(table.shape[1])],
        Opinions(users, liked, np.ones(len(users)), np.ones(len(users))),
        facts,
    )
    return CodedData.of(data, TERMS, keys_of(name))


def liked_ids(own, user):
    return {own.labels[code].id for code in own.items[own.likes[[user]].indices].tolist()}


def test_without_noise_an_upload_holds_the_true_counts():
    table = np.zeros((100, 3), dtype=bool)
    table[:, 0], table[:45, 1], table[:4, 2] = True, True, True
    own = liking(table, [{"sex": "f", "age": 30}] * 40 + [{"sex": "m"}] * 60)

    shown = preview(extract(own, no_noise), own)

    assert {group.name: (group.users, dict(group.items)) for group in shown.groups} == {
        "people": (100, {"i0": 100, "i1": 45}),
        "people with sex m": (60, {"i0": 60, "i1": 5}),
        "people with sex f": (40, {"i0": 40, "i1": 40}),
        "people aged 25–34": (40, {"i0": 40, "i1": 40}),
        "people aged 25–34 with sex f": (40, {"i0": 40, "i1": 40}),
    }
    assert [({a, b}, likes) for a, b, likes in shown.pairs] == [({"i0", "i1"}, 45)]
    assert "60 people with sex m: i0 (60); i1 (5)" in str(shown)


def test_every_kind_of_count_gets_new_noise_by_default(members):
    first, second = extract(members["a"]), extract(members["a"])

    for name in ("item_likes", "group_sizes", "group_likes", "pair_likes"):
        assert not np.array_equal(getattr(first, name), getattr(second, name))


def test_a_cell_that_nobody_fills_appears_by_chance_too():
    table = np.kron(np.eye(40, dtype=bool), np.ones((30, 1), dtype=bool))

    upload = seeded_upload(liking(table))

    assert np.count_nonzero(upload.pair_likes) / (40 * 39 / 2) == pytest.approx(0.051, abs=0.025)


@pytest.mark.parametrize(("size", "fewest", "most"), [(19, 0, 0), (20, 0, 3), (40, 97, 100)])
def test_a_group_does_not_appear_the_moment_that_it_has_twenty_users(size, fewest, most):
    own = liking(np.ones((60, 1)), [{"sex": "f"}] * size + [{}] * (60 - size))

    appearances = sum(len(seeded_upload(own, seed).groups) for seed in range(100))

    assert fewest <= appearances <= most


def test_a_user_contributes_fifty_likes_and_always_the_same():
    own = liking(np.ones((2, 200)))
    later = liking(np.c_[np.ones((3, 200)), np.zeros((3, 9))])

    assert len(liked_ids(own, 0)) == terms.LIKES_PER_USER
    assert liked_ids(own, 0) == liked_ids(later, 0)
    assert len(liked_ids(own, 0) & liked_ids(own, 1)) < 25
    assert len(liked_ids(own, 0) & liked_ids(liking(np.ones((2, 200)), name="b"), 0)) < 25


def test_an_upload_holds_nothing_readable():
    data = invented_member(0)
    own = CodedData.of(data, TERMS, keys_of("a"))

    body = seeded_upload(own).encode()

    words = [*data.user_ids, "female", "north", "25–34", "region", "Title", "isbn", "genre"]
    assert not [word for word in words if word.encode() in body]
    assert own.keys.shared not in body
    assert own.keys.secret not in body
    assert own.roster[:8] not in body


def test_items_match_only_on_their_shared_id():
    items = [Item("1"), Item("2", "isbn:9")]
    ours = liking(np.ones((1, 2)), items=items)
    theirs = liking(np.ones((1, 2)), items=[items[0], Item("other", "isbn:9")], name="b")

    (common,) = np.intersect1d(ours.items, theirs.items).tolist()

    assert ours.labels[common].id == "2"


def test_two_editions_of_one_item_are_liked_once():
    own = liking(np.ones((40, 2)), items=[Item("1", "isbn:9"), Item("2", "isbn:9")])

    assert extract(own, no_noise).item_likes.tolist() == [40]


def test_hidden_items_and_facts_about_users_stay_home():
    facts = [("1", "by", "Ann"), ("2", "by", "Ann"), ("u0", "owns", "1")]
    own = liking(np.ones((40, 2)), items=[Item("1"), Item("2", hidden=True)], facts=facts)

    upload = extract(own, no_noise)

    assert [label.id for label in own.keys.unseal(upload.labels).values()] == ["1"]
    assert [[own.names[code] for code in fact] for fact in upload.facts.tolist()] == [
        ["1", "by", "Ann"]
    ]


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (19, 5)])
def test_too_few_users_make_no_upload(shape):
    with pytest.raises(FederationError, match="users who like something"):
        seeded_upload(liking(np.ones(shape)))


def test_a_large_member_keeps_its_best_within_the_limits(monkeypatch, members):
    limits = {"MOST_ITEMS": 30, "MOST_CORE_ITEMS": 10, "MOST_GROUPS": 4, "MOST_FACTS": 12}
    for name, limit in limits.items():
        monkeypatch.setattr(terms, name, limit)

    upload = Upload.decode(extract(members["a"], no_noise).encode())

    found = upload.items, upload.core, upload.groups, upload.facts
    assert [len(array) for array in found] == list(limits.values())
    best = np.sort(members["a"].likes.sum(axis=0))[-10:]
    assert np.array_equal(np.sort(upload.item_likes[upload.core]), best)
    assert np.isin(upload.items[upload.core], upload.facts).all()


def test_turnover_counts_those_who_came_and_went():
    table = np.ones((30, 1))
    before, after = table.copy(), table.copy()
    before[:4], after[-3:] = 0, 0

    assert turnover(liking(before).roster, liking(after).roster) == 7


@pytest.mark.parametrize("shared", [True, False])
def test_a_new_key_changes_every_code_and_no_count(shared):
    data, old = invented_member(0, shared=shared), keys_of(0)
    new = Keys(b"another key", old.secret)
    upload = extract(CodedData.of(data, TERMS, old), no_noise)

    recoded = recode(upload, data, TERMS, old, new)

    assert recoded.encode() == extract(CodedData.of(data, TERMS, new), no_noise).encode()
    assert not np.isin(recoded.items, upload.items).any()


def test_an_upload_can_be_recoded_after_its_data_has_gone():
    upload, new = seeded_upload(coded_data(0)), Keys(b"another key", keys_of(0).secret)
    emptied = replace(invented_member(0), features=[], facts=[])

    recoded = Upload.decode(recode(upload, emptied, TERMS, keys_of(0), new).encode())

    assert recoded.summary() == upload.summary()
