from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation import cheats
from ppsr.federation.checks import NOTHING_AGAINST, Evidence, Verdict, answer, check, judge
from ppsr.federation.codes import Keys
from ppsr.federation.data import CodedData, Item
from ppsr.federation.upload import Upload
from tests.federations import TERMS, coded_data, invented_member, keys_of, seeded_upload

RUNS = range(20)


def voter(own, seed=0):
    """A member that has uploaded these users."""
    return Evidence(TERMS, own.keys, seeded_upload(own, seed).cohorts[0], own.items)


def without_an_upload(*others):
    return Evidence(TERMS, keys_of("small"), None, others=others)


@pytest.fixture(scope="module")
def a(members):
    return voter(members["a"])


def accepted(upload, evidence):
    verdict = check(Upload.decode(upload.encode()), evidence)
    given = answer(upload, verdict.cells)
    return verdict.accept or judge(upload, verdict.cells, given, evidence).accept


@pytest.mark.parametrize("kind", [{"users": 500}, {"users": 200}, {"ages": (0,)}], ids=str)
def test_honest_members_are_accepted(members, kind):
    uploads = (seeded_upload(coded_data(100 + run, **kind)) for run in RUNS)
    runs = [accepted(upload, voter(members["a"], run)) for run, upload in enumerate(uploads)]

    assert sum(runs) >= 19


@pytest.mark.parametrize("cheat", [cheats.push, cheats.shuffle, cheats.inflate])
@pytest.mark.parametrize("users", [200, 600])
def test_cheats_are_rejected(members, cheat, users):
    uploads = (seeded_upload(coded_data(100 + run, users=users), cheat=cheat) for run in RUNS)
    runs = [accepted(upload, voter(members["a"], run)) for run, upload in enumerate(uploads)]

    assert sum(runs) <= 1


def test_the_doubted_cells_are_the_pushed_items(a, uploads):
    [honest] = uploads["b"].cohorts
    unpopular = honest.items[np.argsort(honest.item_likes, kind="stable")[:20]]

    verdict = check(replace(uploads["b"], cohorts=[cheats.push(honest)]), a)

    assert verdict.cells
    assert set(verdict.cells) <= {f"{code:016x}" for code in unpopular.tolist()}


@pytest.mark.parametrize("cells", ["group_likes", "pair_likes"])
def test_shuffling_only_some_of_the_sums_is_seen_between_large_members(cells):
    def shuffled(cohort):
        return replace(cohort, **{cells: getattr(cheats.shuffle(cohort), cells)})

    own, source = voter(coded_data(0, users=2000)), coded_data(1, users=2000)

    assert check(seeded_upload(source), own).accept
    assert "has nothing to do with" in check(seeded_upload(source, cheat=shuffled), own).reason


@pytest.mark.parametrize("cells", ["item_likes", "group_sizes", "group_likes", "pair_likes"])
def test_inflating_the_sums_does_not_add_up(a, members, cells):
    times = 5 if cells == "item_likes" else 10
    lie = seeded_upload(
        members["b"], cheat=lambda c: replace(c, **{cells: getattr(c, cells) * times})
    )

    assert "does not add up" in check(lie, a).reason


def test_a_lie_in_one_cohort_is_not_hidden_by_honest_ones(a, uploads):
    honest, other = uploads["b"].cohorts[0], uploads["c"].cohorts[0]

    assert check(replace(uploads["b"], cohorts=[honest, other]), a).accept
    assert not check(replace(uploads["b"], cohorts=[honest, cheats.push(other)]), a).accept


def test_the_luckiest_items_of_a_large_catalogue_are_not_taken_for_lies(monkeypatch):
    monkeypatch.setattr("ppsr.federation.terms.MOST_ITEMS", 150)
    unsold = [Item(f"unsold {n}", f"unsold {n}") for n in range(20_000)]
    own, source = (
        CodedData.of(replace(data, items=[*data.items, *unsold]), TERMS, keys_of(seed))
        for seed, data in enumerate(invented_member(seed, users=600) for seed in (0, 1))
    )

    assert all(check(seeded_upload(source, seed), voter(own, seed)).accept for seed in range(5))
    assert not check(seeded_upload(source, cheat=cheats.push), voter(own)).accept


def test_every_yes_is_the_same_whatever_the_voter_has_to_compare_with(a, uploads):
    voters = [
        a,
        voter(coded_data(9, users=0)),
        voter(coded_data(9, shared=False)),
        without_an_upload(),
        without_an_upload(uploads["c"], uploads["d"]),
    ]

    assert {check(uploads["b"], each) for each in voters} == {Verdict(True, NOTHING_AGAINST)}


@pytest.mark.parametrize("cheat", [cheats.push, cheats.shuffle])
def test_a_member_without_an_upload_goes_by_most_of_the_others(members, uploads, cheat):
    b, c, d = (uploads[name] for name in "bcd")
    lie, other_lie = (seeded_upload(members[name], cheat=cheat) for name in "ad")

    assert "does not fit most" in check(lie, without_an_upload(b, c)).reason
    assert check(b, without_an_upload(lie)).accept
    assert check(b, without_an_upload(lie, c)).accept
    assert check(b, without_an_upload(lie, other_lie, c, d)).accept


def test_liars_cannot_turn_a_member_that_has_an_upload_of_its_own(a, members, uploads):
    lies = [seeded_upload(members[name], cheat=cheats.push) for name in "cd"]

    assert check(uploads["b"], replace(a, others=lies)).accept


def test_an_upload_under_another_key_is_doubted(a):
    stranger = CodedData.of(invented_member(9), TERMS, Keys(b"old key", b"secret"))
    upload = seeded_upload(stranger)

    assert not check(upload, a).accept
    assert not check(replace(upload, key_id=a.keys.id), a).accept


def test_an_answer_clears_an_audience_that_we_have_few_of():
    def young_like_the_last(seed, young):
        data = invented_member(seed, users=4000)
        likes = data.opinions
        users, items = np.r_[likes.users, np.arange(young)], np.r_[likes.items, [119] * young]
        ones = np.ones(len(users))
        return CodedData.of(
            replace(
                data,
                features=[{"age": 10 if user < young else 40} for user in range(4000)],
                opinions=replace(likes, users=users, items=items, strengths=ones, likings=ones),
            ),
            TERMS,
            Keys(b"key", bytes([seed])),
        )

    own = voter(young_like_the_last(1, young=160))
    upload = seeded_upload(young_like_the_last(2, young=3600))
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
