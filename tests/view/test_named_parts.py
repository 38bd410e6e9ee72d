"""The names that tell the parts of a model apart stay in its figure."""

from itertools import pairwise

import pytest
from drawn import labels, words
from families import Layer, draw, nn
from geometry import crossings
from torch_models import net, torch
from truth import untruths

import modelviz


def perceptron(*widths):
    pairs = pairwise(widths)
    return nn.Sequential(*[m for a, b in pairs for m in (nn.Linear(a, b), nn.ReLU())][:-1])


def titles(diagram):
    return [label.split("\n")[0] for label in labels(diagram)]


def test_two_heads_side_by_side():
    def head(width):
        layers = nn.Conv2d(16, 2, 1), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(128, width))

    def forward(self, x):
        x = self.tower(x).mT.unflatten(-1, (8, 8))
        return self.policy(x), self.value(x)

    tower = nn.Sequential(*(Layer(16, 2) for _ in range(6)))
    model = net(forward, tower=tower, policy=head(65), value=head(1)).eval()
    assert {"policy", "value"} <= {*titles(draw(model, "f32[1,64,16]"))}


def test_two_unequal_blocks_of_one_class_that_each_have_a_name():
    class Head(nn.Module):
        def __init__(self, given):
            super().__init__()
            self.up, self.down = nn.Linear(given, 64), nn.Linear(64, 8)

        def forward(self, x):
            return self.down(self.up(x).relu())

    encoder = nn.Sequential(*(Layer(16, 2) for _ in range(3)))
    parts = {"encoder": encoder, "projector": Head(16), "predictor": Head(8)}
    model = net(lambda self, x: self.predictor(self.projector(self.encoder(x))), **parts)
    assert {"projector", "predictor"} <= {*titles(draw(model, "f32[1,6,16]"))}


@pytest.fixture(scope="module")
def graph_network():
    class Round(nn.Module):
        def __init__(self):
            super().__init__()
            self.edge_mlp, self.node_mlp = perceptron(24, 8, 8, 8), perceptron(16, 8, 8, 8)
            self.norm = nn.LayerNorm(8)

        def forward(self, nodes, edges, senders, receivers):
            new = self.norm(self.edge_mlp(torch.cat([edges, nodes[senders], nodes[receivers]], -1)))
            total = torch.zeros_like(nodes).index_add(0, receivers, new)
            return nodes + self.node_mlp(torch.cat([nodes, total], -1)), edges + new

    def forward(self, x, e, senders, receivers):
        x, e = self.of_nodes(x), self.of_edges(e)
        for step in self.rounds:
            x, e = step(x, e, senders, receivers)
        return x

    rounds = nn.ModuleList(Round() for _ in range(4))
    model = net(forward, of_nodes=nn.Linear(3, 8), of_edges=nn.Linear(2, 8), rounds=rounds)
    return draw(model, "f32[5,3]", "f32[12,2]", "i64[12]", "i64[12]")


def test_a_deep_mlp_in_a_block_is_one_box_with_its_name(graph_network):
    assert {"edge_mlp", "node_mlp"} <= {*titles(graph_network)}
    assert not [*untruths(graph_network)]


def test_the_inlets_of_an_idiom_are_named_by_the_call_around_it(graph_network):
    [panel] = (p for p in graph_network._view.panels if p.content.title == "message passing")
    assert {"nodes", "edges"} <= {box.title for box in panel.content.boxes()}


def test_two_streams_of_which_one_is_reshaped_on_its_way_in():
    class Joint(nn.Module):
        def __init__(self):
            super().__init__()
            self.of_image, self.of_text, self.attn = nn.Linear(8, 8), nn.Linear(8, 8), Layer(8, 2)

        def forward(self, image, text):
            both = self.attn(torch.cat([self.of_image(image), self.of_text(text)], 1))
            return image + both[:, :16], text + both[:, 16:]

    def forward(self, x, y):
        x, y = self.patches(x).flatten(2).mT, self.embed(y)
        for block in self.blocks:
            x, y = block(x, y)
        return x

    blocks = nn.ModuleList(Joint() for _ in range(4))
    model = net(forward, patches=nn.Conv2d(3, 8, 2, 2), embed=nn.Linear(4, 8), blocks=blocks)
    diagram = draw(model, "f32[1,3,8,8]", "f32[1,5,4]").view(
        edits={"edit": [{"match": "Joint", "show": "panel"}]}
    )
    [panel] = (p for p in diagram._view.panels if p.content.title == "Joint")
    assert {"image", "text"} <= {box.title for box in panel.content.items[:2]}


def test_an_encoder_that_reads_backwards_and_hands_on_its_states():
    linen, jnp = pytest.importorskip("flax.linen"), pytest.importorskip("jax.numpy")

    class Side(linen.Module):
        @linen.compact
        def __call__(self, ids, states):
            x, last = linen.Embed(50, 8)(ids), []
            for number, state in enumerate(states):
                layer = linen.RNN(linen.LSTMCell(8), return_carry=True, name=f"lstm_{number}")
                state, x = layer(x, initial_carry=state)
                last.append(state)
            return x, last

    class Translator(linen.Module):
        @linen.compact
        def __call__(self, source, target):
            _, states = Side(name="encoder")(jnp.flip(source, 1), [None] * 4)
            return linen.Dense(50)(Side(name="decoder")(target, states)[0])

    diagram = modelviz.trace(Translator(), *map(modelviz.spec, ("i32[2,6]", "i32[2,7]")))
    assert titles(diagram).count("lstm ×4") == 2 and {"flip", "encoder"} <= {*titles(diagram)}
    assert "initial state" in words(diagram) and not [*untruths(diagram)]
    assert not crossings(diagram)


@pytest.mark.parametrize("learns", [True, False])
def test_a_table_of_positions_that_does_not_learn_is_called_fixed(learns):
    def forward(self, ids):
        return self.layer(self.embed(ids) + self.places(torch.arange(6)))

    places = nn.Embedding(16, 8).requires_grad_(learns)
    model = net(forward, embed=nn.Embedding(50, 8), places=places, layer=Layer(8, 2))
    assert ("fixed" in words(draw(model, "i64[1,6]"))) != learns
