"""The records were released as dataclasses."""

import dataclasses
import pickle

from random_graphs import random_graph

from modelviz.ir.graph import Edge, Node


def test_the_functions_of_dataclasses_take_a_trace():
    graph = random_graph(0)
    assert dataclasses.replace(graph, title="other").nodes is graph.nodes
    assert [field.name for field in dataclasses.fields(Edge)][:2] == ["source", "target"]
    assert dataclasses.asdict(graph)["nodes"][0]["id"] == graph.nodes[0].id
    assert pickle.loads(pickle.dumps(graph)) == graph


def test_records_share_no_default():
    assert Node("a", "").facts is not Node("b", "").facts
