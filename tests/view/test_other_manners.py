"""What tells blocks and tensors apart where their shapes do not, and what must not."""

import pytest
from drawn import folds, words
from families import Layer, draw, nn
from torch_models import net
from truth import untruths

import modelviz
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice, inlined
from modelviz.view.records import Form


class Axial(nn.Module):
    def __init__(self, is_turned):
        super().__init__()
        self.is_turned, self.norm = is_turned, nn.LayerNorm(32)
        self.mix = nn.LSTM(32, 32, batch_first=True)

    def forward(self, x):
        y = self.norm(x).transpose(1, 2) if self.is_turned else self.norm(x)
        y = self.mix(y.flatten(0, 1))[0].view(y.shape)
        return x + (y.transpose(1, 2) if self.is_turned else y)


@pytest.mark.parametrize("shape", ["f32[2,6,6,32]", "f32[2,4,16,32]"])
def test_blocks_along_rows_and_along_columns_are_no_copies(shape):
    diagram = draw(nn.Sequential(*(Axial(number % 2) for number in range(8))), shape)
    assert 8 not in folds(diagram) and not [*untruths(diagram)]


def test_a_row_says_that_its_blocks_get_two_layouts():
    def forward(self, x):
        for layer in self.layers:
            x = layer(x.flatten(0, 1)).view(x.shape).transpose(1, 2)
        return x

    model = net(forward, layers=nn.ModuleList(Layer(32, 4) for _ in range(8)))
    text = words(draw(model, "f32[2,6,20,32]")).replace("\n", " ")
    assert "by turns on [12, 20, 32] and [40, 6, 32]" in text


class Residual(nn.Module):
    def __init__(self, width, slope=0.01, mode="zeros"):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, padding_mode=mode)
        self.act, self.second = nn.LeakyReLU(slope), nn.Conv2d(width, width, 1)

    def forward(self, x):
        return x + self.second(self.act(self.first(x)))


@pytest.mark.parametrize(
    ("other", "count"), [({}, 1), ({"slope": 0.5}, 2), ({"mode": "circular"}, 2)]
)
def test_stages_of_two_widths_have_one_pattern_only_if_their_options_agree(other, count):
    model = nn.Sequential(Residual(8), nn.Conv2d(8, 16, 1), Residual(16, **other))
    outline = draw(model, "f32[1,8,12,12]")._outline
    blocks = (block for block in outline.root.walk() if block.type == "Residual")
    assert len({*map(outline.patterns.of, blocks)}) == count


def test_a_last_state_and_all_states_do_not_fork_from_one_point():
    hk, jnp = pytest.importorskip("haiku"), pytest.importorskip("jax.numpy")

    def model(source, target):
        memory, last = hk.dynamic_unroll(hk.GRU(8), source, jnp.zeros((2, 8)))

        decoder, head = hk.GRU(8), hk.Linear(4)

        def step(state, x):
            state, _ = decoder(x, state)
            return state, head(state * memory.max(0))

        return hk.scan(step, last, target)[1]

    specs = map(modelviz.spec, ("f32[5,2,8]", "f32[3,2,8]"))
    panel = modelviz.trace(hk.transform(model), *specs)._view.panels[0]
    encoder = next(box for box in panel.content.boxes() if "×5" in box.title)
    first, second = (link.values for link in panel.links if link.source == encoder.id)
    assert first.isdisjoint(second)


def test_a_panel_gives_the_shape_of_all_the_states_that_it_reads():
    hk, jax = pytest.importorskip("haiku"), pytest.importorskip("jax")
    jnp = jax.numpy

    def model(source, target):
        cell = hk.GRU(64)
        memory, last = hk.dynamic_unroll(cell, source, jnp.zeros((4, 64)), time_major=False)
        decoder, key, query, score = hk.GRU(64), hk.Linear(32), hk.Linear(32), hk.Linear(1)

        def step(state, x):
            state, _ = decoder(x, state)
            weights = jax.nn.softmax(score(jnp.tanh(query(state)[:, None] + key(memory))), 1)
            return state, (weights * memory).sum(1)

        return hk.scan(step, last, target)[1]

    specs = map(modelviz.spec, ("f32[4,20,64]", "f32[3,4,64]"))
    outline = modelviz.trace(hk.transform(model), *specs)._outline
    attention = next(b for b in outline.root.walk() if b.idiom and not b.idiom.is_layer)
    builder = Builder(outline)
    choice = Choice(panels=frozenset([outline.patterns.of(attention)]))
    while closed := [s for s in builder.sheets(choice)[0].top.boxes() if s.rounds == 3]:
        choice = inlined(closed, choice)
    ports = (box for box in builder.view(choice).panels[1].content.boxes() if box.form == Form.PORT)
    assert "f32[4,20,64]" in [port.result for port in ports]


def test_a_dropout_that_only_one_of_two_mlps_has_follows_no_rule():
    def block(given, *more):
        return nn.Sequential(nn.Linear(given, 256), nn.GELU(), *more, nn.Linear(256, 64))

    def forward(self, x):
        x = self.projector(x)
        for layer in self.layers:
            x = x + layer(x)
        return x

    layers = nn.ModuleList(block(64, nn.Dropout(0.1)) for _ in range(3))
    model = net(forward, projector=block(48), layers=layers)
    outline = modelviz.trace(model, modelviz.spec("f32[2,48]"))._outline
    mlps = (b for b in outline.root.walk() if b.idiom and b.idiom.name == "MLP")
    builder = Builder(outline)
    whole = [slot for slot in builder.unfolder.root.children if slot.children]
    stacks = [slot for slot in whole[0].children if slot.copies > 1]
    choice = inlined(whole + stacks, Choice(panels=frozenset(map(outline.patterns.of, mlps))))
    [panel] = builder.view(choice).panels[1:]
    assert "shape" not in " ".join(panel.content.lines)
    assert any("optional" in line for box in panel.content.boxes() for line in box.lines)
