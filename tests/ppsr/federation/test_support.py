from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.training import NetworkConfig, train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import SOURCES, Scoring
from ppsr.federation.support import limit_to_support
from ppsr.feedback import Taste
from tests.federations import TERMS, keys_of


def claiming(upload, item, share):
    """The upload, saying that this share of its users like the item at that position."""
    [cohort] = upload.cohorts
    likes = cohort.item_likes.copy()
    likes[item] = share * cohort.users / cohort.depth
    return replace(upload, cohorts=[replace(cohort, item_likes=likes)])


def shares_left(uploads):
    model = PooledModel.build(fuse(uploads), None)
    limited = limit_to_support(model, uploads).rates
    return np.divide(limited, model.rates, out=np.ones(len(limited)), where=model.rates > 0)


@pytest.mark.slow
def test_no_source_serves_an_item_that_only_one_member_lifts(uploads, graph):
    item = graph.core[graph.rates[graph.core].argmin()]
    sent = uploads | {"a": claiming(uploads["a"], item, 1)}
    fused = fuse(sent)
    model = PooledModel.build(fused, train(fused, NetworkConfig(steps=20)))
    limited = PooledModel.decode(limit_to_support(model, sent).encode())
    taste = Taste(graph.core[:3], np.ones(3), features={"age": 30})

    for source in SOURCES:
        before, after = (
            Scoring(each, TERMS, keys_of(0), each.holds[0]).scores(source, taste)[item]
            for each in (model, limited)
        )
        assert 0 < after < before / 2


def test_honest_members_favourites_are_left_whole(uploads, graph):
    assert (shares_left(uploads)[np.argsort(-graph.rates)[:40]] == 1).all()


def test_a_member_whose_users_like_more_of_everything_keeps_its_favourites(uploads, graph):
    fewer = {
        name: replace(upload, cohorts=[replace(upload.cohorts[0], depth=1.0)])
        for name, upload in uploads.items()
    }

    assert uploads["a"].cohorts[0].depth > 3
    assert (shares_left(fewer | {"a": uploads["a"]})[np.argsort(-graph.rates)[:20]] == 1).all()


@pytest.mark.parametrize("names", ["ab", "abc", "abcd"])
@pytest.mark.parametrize("share", [0, -5])
def test_one_member_cannot_cut_what_the_others_say(uploads, graph, names, share):
    item = graph.rates.argmax()
    sent = {name: uploads[name] for name in names} | {"a": claiming(uploads["a"], item, share)}
    model = PooledModel.build(fuse(sent), None)
    # So that the share shows even where the lie has brought the fused rate to 0.
    model = replace(model, rates=np.ones_like(model.rates))

    assert limit_to_support(model, sent).rates[item] == 1


def test_the_items_that_too_few_members_have_are_left_whole(uploads, graph):
    sent = {"a": claiming(uploads["a"], graph.rates.argmin(), 1), "b": uploads["b"]}

    assert (shares_left(sent) == 1).all()
    assert (shares_left({"a": sent["a"]}) == 1).all()
