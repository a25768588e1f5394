import numpy as np
import pytest

from ppsr.ranking.worth import Gain


def gain_of(rng, users, true_gain=0.0, questions_each=1):
    """Each user has a luck of their own, which all of their questions share."""
    luck = rng.normal(true_gain, 0.2, users).repeat(questions_each)
    without_it = np.full(len(luck), 0.3)
    return Gain.of(np.arange(users).repeat(questions_each), without_it + luck, without_it)


@pytest.mark.parametrize("questions_each", [1, 5])
def test_a_useless_source_gets_a_verdict_one_time_in_twenty(questions_each):
    rng = np.random.default_rng(0)
    verdicts = [gain_of(rng, 40, questions_each=questions_each).verdict for _ in range(600)]
    assert verdicts.count("no clear difference") == pytest.approx(570, abs=15)


def test_as_many_users_as_are_asked_for_show_a_gain_of_a_tenth_four_times_in_five():
    rng = np.random.default_rng(1)
    pilots = [gain_of(rng, 60).more_users_needed for _ in range(300)]
    users = 60 + int(np.median([more for more in pilots if more]))
    found = [gain_of(rng, users, true_gain=0.03).verdict == "helps" for _ in range(1000)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.05)


def test_one_user_shows_nothing():
    gain = Gain.of(np.array([7, 7]), np.array([1.0, 0.9]), np.zeros(2))
    assert (gain.margin, gain.verdict, gain.more_users_needed) == (
        None,
        "no clear difference",
        None,
    )
