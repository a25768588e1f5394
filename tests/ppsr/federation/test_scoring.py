"""In the invented data, the k-th age likes genre k, and each user one of genres 3 to 5."""

from dataclasses import replace

import numpy as np
import pytest

from ppsr.federation.codes import CODE, positions
from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.network import AGGREGATORS, Network
from ppsr.federation.mukgcn.training import NetworkConfig, train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, POOLED, Path, Scoring
from ppsr.federation.terms import FederationError
from ppsr.federation.upload import Upload
from ppsr.feedback import Taste
from tests.federations import AGES, GENRES, TERMS, coded_data, keys_of, seeded_upload

pytestmark = pytest.mark.slow

QUICK = NetworkConfig(steps=120)
FIRST, SECOND, THIRD = range(120), range(120, 240), range(240, 360)


class Member:
    """The first member of a graph, with items named by their numbers."""

    def __init__(self, graph, network=None):
        self.model = PooledModel.decode(PooledModel.build(graph, network).encode())
        self.scoring = Scoring(self.model, TERMS, keys_of(0), self.model.holds[0])

    def places(self, numbers):
        codes = [keys_of(0).item("", f"isbn:{number}") for number in numbers]
        return positions(self.model.items, np.array(codes, CODE))

    def taste(self, user, liked=()):
        return Taste(self.places(liked), np.ones(len(liked)), features=user)

    def scores(self, source, user, liked=()):
        return self.scoring.scores(source, self.taste(user, liked))

    def path(self, item, user, liked=()):
        return self.scoring.path(POOLED, self.taste(user, liked), self.places([item])[0])

    def favourite_genre(self, source, among, user, liked=(), genres=range(GENRES)):
        """The one that gains most over what a stranger gets."""
        gain = self.scores(source, user, liked) - self.scores(source, {})
        return max(genres, key=lambda genre: gain[self.places(among[genre::GENRES])].sum())


def federation(*members):
    owns = (coded_data(seed, users=900, **options) for seed, options in enumerate(members))
    return fuse({str(seed): seeded_upload(own) for seed, own in enumerate(owns)})


@pytest.fixture(scope="module")
def network(graph):
    return Network.decode(train(graph, QUICK).encode())


@pytest.mark.parametrize("source", [GROUPS, POOLED, MUKGCN])
def test_shared_items_are_ranked_by_features(graph, network, source):
    member = Member(graph, network)

    assert [member.favourite_genre(source, FIRST, {"age": age}) for age in AGES] == [0, 1, 2]


@pytest.mark.parametrize("genre", [3, 4, 5])
def test_likes_show_a_taste_that_features_do_not(graph, genre):
    member, liked = Member(graph), FIRST[genre::GENRES][:3]

    assert member.favourite_genre(POOLED, FIRST[18:], {}, liked) == genre
    assert member.path(18 + genre, {}, [0, *liked]).liked in member.places(liked)


@pytest.mark.parametrize("source", [GROUPS, MUKGCN])
def test_shared_features_alone_lead_to_another_catalogue(source):
    graph = federation({"items": FIRST}, {"items": SECOND})
    member = Member(graph, train(graph, QUICK) if source == MUKGCN else None)

    assert [member.favourite_genre(source, SECOND, {"age": age}) for age in AGES] == [0, 1, 2]


def test_a_third_member_links_two_that_share_no_feature_and_no_item():
    ends = {"items": FIRST, "columns": ["age"]}, {"items": THIRD, "columns": ["region"]}
    apart = Member(federation(*ends))
    linked = Member(federation(*ends, {"items": SECOND}))

    assert [linked.favourite_genre(GROUPS, THIRD, {"age": age}) for age in AGES] == [0, 1, 2]
    young, old = (apart.scores(GROUPS, {"age": age}) for age in (20, 50))
    assert young[apart.places(THIRD)] == pytest.approx(old[apart.places(THIRD)], abs=0.02)


def test_items_in_common_link_the_rest_of_two_catalogues():
    members = ([*FIRST, *SECOND[:30]], [*THIRD, *SECOND[:30]])
    member = Member(federation(*({"items": items, "columns": []} for items in members)))

    found = [member.favourite_genre(POOLED, THIRD, {}, FIRST[g::GENRES][:4]) for g in (3, 4, 5)]

    assert found == [3, 4, 5]


def test_the_reason_is_the_feature_that_raises_the_item(graph):
    member = Member(graph)
    user = {"age": 30, "sex": "female"}

    assert member.path(1, user).feature == ("age", "25–34")
    assert member.path(0, {"age": 30}) == Path()


@pytest.mark.parametrize(
    "change",
    [*({"aggregator": name} for name in AGGREGATORS[1:]), {"hops": 2, "neighbours": 3}],
    ids=str,
)
def test_every_variant_of_the_network_learns(graph, change):
    member = Member(graph, Network.decode(train(graph, replace(QUICK, **change)).encode()))

    assert [member.favourite_genre(MUKGCN, FIRST, {"age": age}) for age in AGES] == [0, 1, 2]


def test_a_network_of_another_graph_is_refused(uploads, network):
    with pytest.raises(FederationError, match="not trained on this graph"):
        PooledModel.build(fuse({"a": uploads["a"]}), network)


@pytest.mark.parametrize(
    "fault",
    [
        lambda n: {"nodes": n.nodes * np.nan},
        lambda n: {"neighbours": n.neighbours + len(n.nodes)},
        lambda n: {"audiences": n.audiences[1:]},
        lambda n: {"layers": np.tile(n.layers, (9, 1, 1))},
        lambda n: {"aggregator": "other"},
    ],
)
def test_a_malformed_network_is_refused(network, fault):
    with pytest.raises(FederationError):
        Network.decode(replace(network, **fault(network)).encode())


@pytest.mark.parametrize("core", [0, 1])
def test_a_graph_with_next_to_nothing_in_it_still_scores(uploads, core):
    [full] = uploads["a"].cohorts
    bare = replace(
        full,
        core=full.core[:core],
        groups=full.groups[:0],
        group_sizes=full.group_sizes[:0],
        group_likes=full.group_likes[:0, :core],
        pair_likes=full.pair_likes[:core, :core],
    )
    graph = fuse(
        {"a": Upload.decode(Upload(bytes(16), [bare], uploads["a"].facts[:0], b"").encode())}
    )
    member = Member(graph, Network.decode(train(graph, replace(QUICK, steps=2)).encode()))

    for source in (GROUPS, POOLED, MUKGCN):
        assert np.isfinite(member.scores(source, {"age": 30}, [0])).all()
