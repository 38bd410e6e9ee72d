"""Messages along the edges of a graph."""

from drawn import words
from families import draw
from torch_models import net, nn, torch
from truth import untruths
from twins import in_both, in_jax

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
    assert found == ["Linear, 4", "sum by index"]


def test_messages_that_are_weighted_by_a_softmax_over_the_edges():
    def formula(f, x, source, target):
        h = f.linear(x, 8).reshape(5, 2, 4)
        scores = f.exp((h * f.weight(2, 4)).sum(-1)[source] + (h * f.weight(2, 4)).sum(-1)[target])
        weights = scores / (f.segment_sum(scores, target, 5)[target] + 1e-9)
        return f.segment_sum((h[source] * weights[..., None]).reshape(7, 8), target, 5)

    found = in_both(formula, "f32[5,3]", "i64[7]", "i64[7]")
    assert found == ["Linear, 8", "graph attention, 2 heads"]


def test_two_rounds_are_two_and_no_attention():
    def formula(f, x, source, target):
        return f.segment_sum(f.segment_sum(f.linear(x, 4)[source], target, 5)[source], target, 5)

    assert in_both(formula, "f32[5,3]", "i64[7]", "i64[7]")[1:] == ["message passing"] * 2


def test_the_mean_over_the_neighbours():
    def formula(f, x, source, target):
        degrees = f.segment_sum(f.ones((7, 1)), target, 5)
        return f.segment_sum(f.linear(x, 4)[source], target, 5) / degrees

    assert in_both(formula, "f32[5,3]", "i64[7]", "i64[7]") == ["Linear, 4", "message passing"]


def test_rounds_that_hand_on_the_state_of_the_edges_are_drawn_alike():
    def formula(f, x, edges, source, target):
        for _ in range(2):
            edges = f.linear(f.concatenate([edges, x[source]], -1), 3)
            x = f.segment_sum(edges, target, 5)
        return x

    found = in_both(formula, "f32[5,3]", "f32[7,3]", "i64[7]", "i64[7]")
    assert found[0] == "message passing:"
    assert found[:5] == found[5:]


def test_rounds_whose_edges_have_a_state_of_their_own():
    class Round(nn.Module):
        def __init__(self):
            super().__init__()
            self.edge, self.node = nn.Linear(16, 8), nn.Linear(8, 8)

        def forward(self, nodes, edges, senders, receivers):
            messages = self.edge(torch.cat([nodes[senders], edges], -1))
            total = torch.zeros_like(nodes).index_add(0, receivers, messages)
            return nodes + self.node(total), edges + messages

    def forward(self, nodes, edges, senders, receivers):
        edges = self.encode(edges)
        for block in self.rounds:
            nodes, edges = block(nodes, edges, senders, receivers)
        return nodes

    model = net(forward, encode=nn.Linear(3, 8), rounds=nn.ModuleList(Round() for _ in range(4)))
    diagram = draw(model, "f32[5,8]", "f32[12,3]", *GRAPH[1:])
    said = words(diagram)
    assert "rounds ×4" in said and "gather along edges" in said and "next copy" not in said
    assert not [*untruths(diagram)]


def test_the_mean_after_a_graph_attention_is_over_its_heads():
    def formula(f, x, source, target):
        h = f.linear(x, 8).reshape(5, 2, 4)
        scores = f.exp((h * f.weight(2, 4)).sum(-1)[source] + (h * f.weight(2, 4)).sum(-1)[target])
        weights = scores / (f.segment_sum(scores, target, 5)[target] + 1e-9)
        return f.segment_sum(h[source] * weights[..., None], target, 5).mean(1)

    assert in_jax(formula, "f32[5,3]", "i64[7]", "i64[7]")[-1] == "mean of heads"
