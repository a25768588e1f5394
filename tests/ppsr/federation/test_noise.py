import numpy as np
import pytest
from scipy import stats

from ppsr.federation import noise


def test_draws_follow_the_discrete_laplace_distribution():
    draws = noise.noised(np.zeros(400_000, dtype=int), np.random.default_rng(0).bytes)

    values = np.arange(-15, 16)
    observed = [(draws == value).sum() for value in values] + [(abs(draws) > 15).sum()]
    chances = stats.dlaplace.pmf(values, 1 / 2)
    expected = len(draws) * np.append(chances, 1 - chances.sum())
    assert stats.chisquare(observed, expected).pvalue > 0.001
    assert draws.var() == pytest.approx(noise.VARIANCE, rel=0.02)


@pytest.mark.parametrize(("byte", "drawn"), [(b"\x00", -noise.BOUND), (b"\xff", noise.BOUND)])
def test_the_rarest_bits_give_the_bounds(byte, drawn):
    assert noise.noised(np.array([100]), lambda size: byte * size) == 100 + drawn


@pytest.mark.parametrize("mean", [0, 2, 6, 60])
def test_the_expected_cell_is_what_uploads_average(mean):
    random = np.random.default_rng(0)
    cells = noise.without_small(noise.noised(random.poisson(mean, 200_000), random.bytes))

    assert noise.expected_cell(np.array([mean]))[0] == pytest.approx(cells.mean(), abs=0.06)
