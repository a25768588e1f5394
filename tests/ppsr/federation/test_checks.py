from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation import cheats
from ppsr.federation.checks import answer, check, judge
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item
from ppsr.federation.upload import Upload
from tests.federations import TERMS, coded_data, invented_member, keys_of, seeded_upload

RUNS = range(20)


def accepted(upload, own):
    verdict = check(Upload.decode(upload.encode()), own)
    return verdict.accept or judge(upload, verdict.cells, answer(upload, verdict.cells), own).accept


@pytest.mark.parametrize("kind", [{"users": 500}, {"users": 200}, {"ages": (0,)}], ids=str)
def test_honest_members_are_accepted(members, kind):
    runs = [accepted(seeded_upload(coded_data(100 + run, **kind)), members["a"]) for run in RUNS]

    assert sum(runs) >= 19


@pytest.mark.parametrize("cheat", [cheats.push, cheats.shuffle, cheats.inflate])
@pytest.mark.parametrize("users", [200, 600])
def test_cheats_are_rejected(members, cheat, users):
    uploads = (seeded_upload(coded_data(100 + run, users=users), cheat=cheat) for run in RUNS)

    assert sum(accepted(upload, members["a"]) for upload in uploads) <= 1


def test_the_doubted_cells_are_the_pushed_items(members, uploads):
    [honest] = uploads["b"].cohorts
    unpopular = honest.items[np.argsort(honest.item_likes, kind="stable")[:20]]

    verdict = check(replace(uploads["b"], cohorts=[cheats.push(honest)]), members["a"])

    assert verdict.cells
    assert set(verdict.cells) <= {f"{code:016x}" for code in unpopular.tolist()}


@pytest.mark.parametrize("cells", ["group_likes", "pair_likes"])
def test_shuffling_only_some_of_the_sums_is_seen_between_large_members(cells):
    def shuffled(cohort):
        return replace(cohort, **{cells: getattr(cheats.shuffle(cohort), cells)})

    own, source = coded_data(0, users=2000), coded_data(1, users=2000)

    assert check(seeded_upload(source), own).accept
    assert "has nothing to do with" in check(seeded_upload(source, cheat=shuffled), own).reason


@pytest.mark.parametrize("cells", ["item_likes", "group_sizes", "group_likes", "pair_likes"])
def test_inflating_the_sums_does_not_add_up(members, cells):
    times = 5 if cells == "item_likes" else 10
    lie = seeded_upload(
        members["b"], cheat=lambda c: replace(c, **{cells: getattr(c, cells) * times})
    )

    assert "does not add up" in check(lie, members["a"]).reason


def test_a_lie_in_one_cohort_is_not_hidden_by_honest_ones(members, uploads):
    honest, other = uploads["b"].cohorts[0], uploads["c"].cohorts[0]

    assert check(replace(uploads["b"], cohorts=[honest, other]), members["a"]).accept
    assert not check(
        replace(uploads["b"], cohorts=[honest, cheats.push(other)]), members["a"]
    ).accept


def test_the_luckiest_items_of_a_large_catalogue_are_not_taken_for_lies(monkeypatch):
    monkeypatch.setattr("ppsr.federation.terms.MOST_ITEMS", 150)
    unsold = [Item(f"unsold {n}", f"unsold {n}") for n in range(20_000)]
    own, source = (
        CodedData.of(replace(data, items=[*data.items, *unsold]), TERMS, keys_of(seed))
        for seed, data in enumerate(invented_member(seed, users=600) for seed in (0, 1))
    )

    assert all(check(seeded_upload(source, seed), own).accept for seed in range(5))
    assert not check(seeded_upload(source, cheat=cheats.push), own).accept


@pytest.mark.parametrize("checker", [{"users": 0}, {"shared": False}], ids=str)
def test_with_nothing_to_compare_a_member_says_so(uploads, checker):
    verdict = check(uploads["b"], coded_data(9, **checker))

    assert verdict.accept
    assert "too little in common" in verdict.reason


def test_an_upload_under_another_key_is_doubted(members):
    stranger = CodedData.of(invented_member(9), TERMS, Keys(b"old key", b"secret"))
    upload = seeded_upload(stranger)

    assert not check(upload, members["a"]).accept
    assert not check(replace(upload, key_id=members["a"].keys.id), members["a"]).accept


def test_an_answer_clears_an_audience_that_we_have_few_of():
    def young_like_the_last(seed, young):
        data = invented_member(seed, users=1000)
        likes = data.opinions
        users, items = np.r_[likes.users, np.arange(young)], np.r_[likes.items, [119] * young]
        ones = np.ones(len(users))
        return CodedData.of(
            replace(
                data,
                features=[{"age": 10 if user < young else 40} for user in range(1000)],
                opinions=replace(likes, users=users, items=items, strengths=ones, likings=ones),
            ),
            TERMS,
            Keys(b"key", bytes([seed])),
        )

    own, upload = young_like_the_last(1, young=40), seeded_upload(young_like_the_last(2, young=900))
    cells = check(upload, own).cells
    given = answer(upload, cells)

    assert cells
    assert judge(upload, cells, given, own).accept
    assert not judge(upload, cells, None, own).accept
    assert "contradicts" in judge(upload, cells, given | {cells[0]: [1]}, own).reason


def test_an_answer_holds_only_what_the_upload_does(uploads):
    upload = uploads["a"]
    [cohort] = upload.cohorts
    item = int(cohort.item_likes.argmax())
    cell = f"{int(cohort.items[item]):016x}"

    given = answer(upload, [cell, "no such cell"])

    assert given == {cell: [round(cohort.likes[item])], "no such cell": []}
