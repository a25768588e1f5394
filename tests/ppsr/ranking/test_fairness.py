"""What one tireless account can teach a model, against what five ordinary people can."""

import numpy as np
import pytest

from ppsr.feedback import ACTION
from ppsr.ranking import fairness
from ppsr.ranking.questions import pose_in_time, with_times
from ppsr.ranking.sources.next import Next
from ppsr.ranking.sources.popular import Popular
from ppsr.ranking.sources.related import Related
from ppsr.ranking.sources.repeat import Repeat
from ppsr.ranking.sources.together import Together, fit_bought_together
from ppsr.ranking.times import DAY
from tests.orders import DAYS, ITEMS, START, orders
from tests.ppsr.ranking.asking import QUICK
from tests.ppsr.ranking.test_in_time import DATA, data_of

LAST_DAY = START + DAYS * DAY
# Nobody else has these two in one order.
FIRST, SECOND = 40, 77
ACCOUNT = 5000


def with_pairs(users, order_of):
    """The shop's orders, and then both items once for each of these users."""
    lines = [
        (user, item, LAST_DAY + 2 * n + place, order_of(n))
        for n, user in enumerate(users)
        for place, item in enumerate((FIRST, SECOND))
    ]
    return data_of(orders() + lines)


def taught(data):
    data, _ = with_times(data)
    sources = [kind.fit(data, QUICK) for kind in (Related, Together, Next)]
    tables = [
        table for source in sources for name, table in source.tables.items() if name != "before"
    ]
    tables.append(fit_bought_together(data.actions, ITEMS))
    popularity = Popular.fit(data, QUICK).faded[:, SECOND]
    return [*(table[FIRST, SECOND] for table in tables), *popularity], Repeat.fit(data, QUICK)


@pytest.mark.parametrize("order_of", [lambda n: 1000 + n, lambda n: 1000, lambda n: 0])
def test_one_account_teaches_less_than_five_people(order_of):
    by_one, sources = taught(with_pairs([ACCOUNT] * 5000, order_of))
    by_five, usual = taught(with_pairs(range(ACCOUNT, ACCOUNT + 5), lambda n: 1000 + n))
    assert (np.array(by_one) < by_five).all()
    uses = (DATA.actions["item"] == SECOND).sum()
    assert sources.habits[0, SECOND] < usual.habits[0, SECOND] + 5 / uses


def test_one_account_neither_moves_the_test_nor_poses_many_of_its_questions():
    lines = [(ACCOUNT, n % ITEMS, LAST_DAY + n, 1000 + n // 2) for n in range(20_000)]
    (data, cut), (_, usual_cut) = with_times(data_of(orders() + lines)), with_times(DATA)
    assert cut == pytest.approx(usual_cut, abs=2 * DAY)
    usual = pose_in_time(DATA.actions, cut, seed=0)
    assert len(pose_in_time(data.actions, cut, seed=0)) <= len(usual) + 2 * fairness.FEW + 3


def test_looking_at_an_item_hides_none_of_its_purchases():
    actions = np.zeros(204, ACTION)
    actions["time"], actions["uses"][:4] = np.arange(204), 1
    assert fairness.few_of_each_item(actions)["time"].tolist() == [1, 2, 3, 201, 202, 203]
    assert fairness.of_usual_length(actions)["uses"].sum() == 4


def test_only_the_start_of_each_users_last_comment_counts():
    comments = [(1, 7, "first"), (2, 7, "x" * 5000), (1, 7, "second"), (1, 8, "other")]
    assert fairness.comments_by_item(comments) == {7: "second\n" + "x" * 1000, 8: "other"}
