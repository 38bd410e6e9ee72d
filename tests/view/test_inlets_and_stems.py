"""What a panel says of its inlets, and a closed tower of the layers before its blocks."""

from drawn import label, labels, words
from families import Layer, draw, nn
from torch_models import net
from twins import hk, jax, jnp

import modelviz
from modelviz.view.records import Form


def ports(diagram):
    return [(box.title, box.shape) for box in diagram._view.boxes() if box.form == Form.PORT]


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.w_g, self.w_x = (nn.Conv2d(width, width // 2, 1) for _ in "gx")
        self.psi = nn.Conv2d(width // 2, 1, 1)

    def forward(self, g, x):
        return x * self.psi((self.w_g(g) + self.w_x(x)).relu()).sigmoid()


def test_a_skip_that_a_gate_gets_is_named():
    def forward(self, x):
        skips = [x := layer(x).relu() for layer in self.down]
        for up, gate, skip in zip(self.up, self.gates, skips[-2::-1], strict=True):
            x = up(x)
            x = x + gate(x, skip)
        return x

    widths = (8, 16, 32, 64)
    model = net(
        forward,
        down=nn.ModuleList(nn.Conv2d(n // 2, n, 3, 2, 1) for n in widths),
        up=nn.ModuleList(nn.ConvTranspose2d(n, n // 2, 2, 2) for n in widths[:0:-1]),
        gates=nn.ModuleList(map(Gate, widths[-2::-1])),
    )
    assert ports(draw(model, "f32[1,4,64,64]")).count(("skip", "")) == 1


def test_what_a_scan_has_stacked_enters_with_that_shape():
    class Attend(hk.Module):
        def __call__(self, h, memory):
            weights = jax.nn.softmax(jnp.einsum("bd,sbd->bs", hk.Linear(16)(h), memory))
            context = jnp.einsum("bs,sbd->bd", weights, memory)
            return jnp.tanh(hk.Linear(16)(jnp.concatenate([context, h], -1)))

    def translate(source, target):
        encoder, decoder, attend = hk.GRU(16), hk.GRU(16), Attend()
        memory, state = hk.dynamic_unroll(encoder, source, encoder.initial_state(2))

        def step(state, word):
            h, state = decoder(word, state)
            return state, attend(h, memory)

        return hk.scan(step, state, target)[1]

    diagram = modelviz.trace(translate, modelviz.spec("f32[7,2,8]"), modelviz.spec("f32[5,2,8]"))
    edits = {"edit": [{"match": "Attend", "show": "panel"}]}
    assert {("h", "[2, 16]"), ("memory", "[7, 2, 16]")} <= set(ports(diagram.view(edits=edits)))


def test_the_last_state_of_a_scan_enters_with_its_own_shape():
    class Head(hk.Module):
        def __call__(self, outputs, state):
            return hk.Linear(4)(jnp.tanh(hk.Linear(16)(state)) + state)

    def classify(source):
        core = hk.GRU(16)
        return Head()(*hk.dynamic_unroll(core, source, core.initial_state(2)))

    diagram = modelviz.trace(classify, modelviz.spec("f32[7,2,8]"))
    assert ("", "[2, 16]") in ports(
        diagram.view(edits={"edit": [{"match": "Head", "show": "panel"}]})
    )


def test_a_closed_tower_names_its_stem():
    def tower(stem, enter):
        def forward(self, x):
            x = enter(self.stem(x))
            for layer in self.layers:
                x = layer(x, None)
            return x.mean(1)

        layers = nn.ModuleList(Layer(64, 4, has_memory=False) for _ in range(6))
        return net(forward, stem=stem, layers=layers)

    model = net(
        lambda self, image, ids: self.vision(image) @ self.text(ids).T,
        vision=tower(nn.Conv2d(3, 64, 4, 4), lambda x: x.flatten(2).mT),
        text=tower(nn.Embedding(50, 64), lambda x: x),
    )
    diagram = draw(model, "f32[2,3,16,16]", "i64[2,9]").view(page="8x8cm")
    assert "with patch embedding" in label(diagram, "vision")
    assert "with Embedding" in label(diagram, "text")


class Bottleneck(nn.Module):
    def __init__(self, given, width, stride):
        super().__init__()
        self.shortcut = nn.Conv2d(given, width, 1, stride) if given != width else None
        self.first, self.last = nn.Conv2d(given, width // 2, 1), nn.Conv2d(width // 2, width, 1)
        self.middle = nn.Conv2d(width // 2, width // 2, 3, stride, 1)
        self.gate = nn.Conv2d(width, width, 5, padding=2)

    def forward(self, x):
        shortcut = self.shortcut(x) if self.shortcut else x
        y = self.last(self.middle(self.first(x).relu()).relu())
        return (self.gate(y).sigmoid().sin() + shortcut).relu()


def test_a_shortcut_that_some_lack_leaves_the_letter_of_the_stride_to_the_others():
    stages = [(4, 16, 1), (16, 32, 2), (32, 64, 2)]
    blocks = [Bottleneck(*sizes) for a, b, s in stages for sizes in [(a, b, s), *[(b, b, 1)] * 2]]
    diagram = draw(nn.Sequential(*blocks), "f32[1,4,32,32]")
    assert "".join(labels(diagram)).count("stride s") == 2 and "varies" not in words(diagram)
