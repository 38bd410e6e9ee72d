"""Messages along the edges of a graph."""

from twins import in_both

GRAPH = "f32[5,8]", "i64[12]", "i64[12]"


def test_without_weights_it_is_one_box():
    found = in_both(lambda f, x, a, b: f.segment_sum(f.linear(x, 4)[a], b, 5), *GRAPH)
    assert found == ["Linear, 4", "message passing"]


def test_learned_messages_are_shown_inside():
    found = in_both(lambda f, x, a, b: f.segment_sum(f.linear(x[a], 4), b, 5), *GRAPH)
    assert found == ["message passing:", "gather along edges", "Linear, 4", "aggregate at nodes"]


def test_a_sum_of_the_nodes_of_each_graph_is_none():
    found = in_both(
        lambda f, x, graph: f.segment_sum(f.linear(x, 4), graph, 2), "f32[5,8]", "i64[5]"
    )
    assert found == ["Linear, 4", "scatter"]
