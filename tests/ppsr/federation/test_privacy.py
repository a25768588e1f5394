"""The accounting, against what one person really does to the sums."""

import math
from random import Random
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsr.federation import extraction, privacy
from ppsr.federation.extraction import STEPS, Contributions, draw_cohort
from tests.federations import coded_data, liking, no_noise, seeded_noise

ITEMS = 40
VALUES = st.sampled_from([None, "common", "theirs alone"])


class Transcript:
    """Records each table that is noised, by wrapping the rounding that comes just before."""

    def __init__(self, monkeypatch):
        self.tables, self._latest = [], None
        rint = np.rint

        def recording(values):
            self._latest = rint(values)
            # Rounding must not move a sum, or the bound would not be on what is noised.
            self.is_whole = np.array_equal(self._latest, values)
            return self._latest

        monkeypatch.setattr(extraction.np, "rint", recording)

    def draw(self, own, mu, noise):
        """`noise` is given each table and its deviation."""
        self.tables = []

        def recorded(count, deviation):
            assert self.is_whole
            self.tables.append((self._latest, deviation))
            return noise(self._latest, deviation)

        return draw_cohort(own, mu, recorded), self.tables


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    likes=st.sets(st.integers(0, ITEMS - 1), min_size=1) | st.just(set(range(ITEMS))),
    features=st.fixed_dictionaries({"sex": VALUES, "region": VALUES, "age": st.integers(0, 99)}),
    mu=st.sampled_from([0.5, 1.0, 3.0]),
    seed=st.integers(0, 99),
)
def test_one_person_spends_at_most_mu_on_everything_that_is_uploaded(likes, features, mu, seed):
    """With the person, some other noise gives the very same cohort. Its distance is the cost."""
    random = np.random.default_rng(seed)
    table = random.random((501, ITEMS)) < np.linspace(0.6, 0.01, ITEMS)
    table[:, 0], table[-1] = True, np.isin(np.arange(ITEMS), list(likes))
    people = [{"sex": "common", "region": "common", "age": 30}] * 500 + [features]
    present = liking(table, people)
    # This keeps the groups that only the person is in, with a size of 0.
    absent, sampler = present.only(np.arange(500)), seeded_noise(seed)
    noisy = []

    def fresh(sums, deviation):
        noisy.append(sums.ravel() + sampler(sums.size, deviation))
        return noisy[-1] - sums.ravel()

    with pytest.MonkeyPatch.context() as monkeypatch:
        transcript = Transcript(monkeypatch)
        without, before = transcript.draw(absent, mu, fresh)
        with_them, after = transcript.draw(present, mu, lambda sums, _: noisy.pop(0) - sums.ravel())

    for name, value in vars(without).items():
        assert name == "id" or np.array_equal(value, getattr(with_them, name)), name
    spent = sum(
        np.sum(((new - old) / deviation) ** 2)
        for (old, deviation), (new, _) in zip(before, after, strict=True)
    )
    timing = 2 / privacy.noise_scales(mu, 3)["timing"] * math.sqrt(math.pi / 2)
    assert 0.1 * mu**2 < spent + timing**2 <= mu**2


def test_the_worst_person_spends_nearly_all_of_each_part():
    table = np.random.default_rng(0).random((1, 400)) < 0.7
    own = liking(table, [{"sex": "f", "region": "north", "age": 30}])
    added, scales = Contributions(own), privacy.noise_scales(1, 3)
    singles = np.flatnonzero(own.groups[:, 0] == own.groups[:, 1])
    by_group, by_pair = added.products(np.arange(400), np.ones(400), singles)
    sums = {
        "users": 1,
        "depth": added.depths(),
        "group_sizes": own.belongs.sum(axis=0),
        "item_likes": added.item_likes(),
        "group_likes": by_group,
        "pair_likes": by_pair,
    }

    spent = sum(np.sum(np.square(sums[part])) / scales[part] ** 2 for part in sums)

    assert 0.93 < spent <= 0.98


def test_each_part_gets_the_noise_that_the_accounting_gives(members):
    own, asked = members["a"], []
    draw_cohort(own, 0.5, lambda count, deviation: asked.append(deviation) or no_noise(count, 0))

    scales = privacy.noise_scales(0.5, 3)
    parts = ["users", "depth", "item_likes", "group_sizes", "pair_likes", "group_likes"]
    steps = [STEPS**2 if part == "pair_likes" else STEPS for part in parts]
    assert asked == [math.ceil(scales[part] * n) for part, n in zip(parts, steps, strict=True)]


def test_by_default_every_sum_gets_new_noise_of_the_right_size():
    own = liking(np.ones((900, 60)), [{"sex": "f"}] * 900)
    first, second = draw_cohort(own), draw_cohort(own)

    assert not np.array_equal(first.item_likes, second.item_likes)
    assert not np.array_equal(first.group_likes, second.group_likes)
    _, exact = Contributions(own).products(first.core, first.item_likes[first.core], first.core[:0])
    cells = (first.pair_likes - exact)[np.triu_indices(60, 1)]
    assert cells.std() == pytest.approx(first.noise["pair_likes"], rel=0.15)


@pytest.mark.parametrize(("size", "fewest", "most"), [(1, 0, 0), (86, 25, 75), (170, 100, 100)])
def test_a_group_appears_by_its_noisy_size_alone(size, fewest, most):
    own = liking(np.ones((200, 1)), [{"sex": "f"}] * size + [{}] * (200 - size))

    appearances = sum(len(draw_cohort(own, noise=seeded_noise(n)).groups) for n in range(100))

    assert fewest <= appearances <= most


def test_one_more_user_hardly_changes_whether_a_cohort_is_drawn():
    def share(waiting):
        sources = ({"fixed": Random(n), "fresh": Random(-n - 5000)} for n in range(1500))
        return np.mean([privacy.are_enough(waiting, 200, 1, **each) for each in sources])

    assert share(0) == 0
    assert 0.45 < share(199) < share(200) < share(199) + 0.03
    assert share(400) == 1


def test_a_later_cohort_must_be_worth_its_noise_beside_the_earlier():
    needed = [privacy.users_needed(*case) for case in ((0, 1), (300, 1), (5000, 1), (0, 0.5))]

    assert needed == [200, 200, 2500, 400]


def test_only_the_uncounted_wait_for_a_draw():
    own = coded_data(0, users=30)

    waiting = extraction.uncounted(own, [own.user_digests[:10], own.user_digests[5:12]])

    assert waiting.user_digests.tolist() == own.user_digests[12:].tolist()
    assert (waiting.likes != own.likes[12:]).nnz == 0


def test_the_bounds_are_those_that_the_docs_give():
    four_years = math.hypot(*[privacy.MU] * 4)
    group_noise = privacy.noise_scales(privacy.MU, columns=4)["group_sizes"]

    assert [round(privacy.best_auc(mu), 2) for mu in (0.5, 1, four_years)] == [0.64, 0.76, 0.92]
    assert privacy.noise_scales(0.5, 4)["group_sizes"] == 2 * group_noise
    assert round(1 + extraction.GROUP_THRESHOLD * group_noise, -1) == 110
    assert NormalDist().cdf(-extraction.GROUP_THRESHOLD) < 1e-9
