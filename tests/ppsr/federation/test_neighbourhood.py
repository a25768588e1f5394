import pytest

from ppsr.federation.graph import fuse
from ppsr.federation.neighbourhood import around, centres, names_in
from ppsr.federation.terms import FederationError
from tests.federations import coded_data, seeded_upload


def edges_of(label, graph, names):
    (centre,) = (node for node in centres(graph, names) if node.label == label)
    edges = around(graph, centre.code, names).edges
    assert all(0 <= edge.weight <= 1 for edge in edges)
    return [(edge.relation, edge.node.label) for edge in edges]


def test_a_feature_leads_to_its_items_and_to_other_features(graph, members):
    edges = edges_of("people aged 25–34", graph, names_in(graph, members["a"]))

    assert {("like", "Title 1"), ("are also", "people with region south")} <= set(edges)
    assert ("like", "Title 0") not in edges


def test_an_item_leads_to_its_audience_its_companions_and_its_facts(graph, members):
    edges = edges_of("Title 1", graph, names_in(graph, members["a"]))

    expected = {("liked by", "people aged 25–34"), ("liked with", "Title 7")}
    assert expected | {("has genre", "genre 1")} <= set(edges)


def test_a_member_reads_the_titles_of_the_others_and_the_hub_reads_none(members):
    graph = fuse({"b": seeded_upload(coded_data(1, items=range(120, 130), shared=False))})

    assert "Title 120" in {node.label for node in centres(graph, names_in(graph, members["a"]))}
    assert all(int(node.label, 16) == node.code for node in centres(graph))


@pytest.mark.parametrize("code", [0, 2**64 - 1, 2**64, -1])
def test_an_unknown_code_is_refused(graph, code):
    with pytest.raises(FederationError):
        around(graph, code)
