"""Stand-ins for distant boxes."""

import pytest

import modelviz
from modelviz.layout.looks import box_colors
from modelviz.passes.records import Step
from modelviz.view.building.stubs import add_stubs
from modelviz.view.labels.stand_ins import say_purpose
from modelviz.view.records import Box, Form, Frame, Link, Panel

torch = pytest.importorskip("torch")
nn = torch.nn


class Gated(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.value, self.gate = nn.Linear(width, width + 1), nn.Linear(2, width + 1)

    def forward(self, x, clock):
        return self.value(x) * self.gate(clock)


class Chain(nn.ModuleList):
    def forward(self, x, clock):
        for layer in self:
            x = layer(x, clock)
        return x


def test_an_inlet_of_a_panel_has_stand_ins():
    model = Chain([Chain(map(Gated, (8, 9, 10))), Gated(11)])
    diagram = modelviz.trace(model, torch.ones(64, 8), torch.ones(1, 2))
    edits = [{"match": "0", "show": "panel"}, {"match": "Gated", "show": "closed"}]
    panel = diagram.view(edits={"edit": edits})._view.panels[1]
    assert [box.title for box in panel.content.boxes() if box.form == Form.STUB] == ["clock"] * 2


def any_outline():
    return modelviz.trace(lambda x: x + 1, modelviz.spec("f32[2]"))._outline


def test_a_constant_that_is_one_of_several_outputs():
    forms = {"mask": Form.STUB, "a": Form.BOX, "b": Form.BOX}
    forms |= dict.fromkeys(["early", "masked", "last"], Form.END)
    boxes = [Box(name, name, form=form, uses=[Step(name, name)]) for name, form in forms.items()]
    links = [Link(*pair.split()) for pair in ("mask a", "a b", "a early", "mask masked", "b last")]
    add_stubs(panel := Panel("", Frame("all", "", items=boxes), links), any_outline(), lambda _: "")
    ends = {name for link in panel.links for name in link[:2]}
    assert ends == {box.id for box in panel.content.boxes()}


class Adaptive(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 48)

    def forward(self, x, temb):
        scale, shift, gate = self.linear(temb)[:, None].chunk(3, -1)
        return nn.functional.layer_norm(x, [16]) * (1 + scale) + shift, gate


class Modulated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.first, self.second = Adaptive(), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x, temb):
        normed, gate = self.norm1(x, temb)
        return x + gate * self.second(self.first(normed).relu())


def test_a_gate_is_not_called_by_the_name_of_its_norm_alone():
    model = Chain(Modulated() for _ in range(4))
    boxes = modelviz.trace(model, torch.ones(1, 64, 16), torch.ones(1, 4))._view.boxes()
    stubs = [(box.title, *box.lines) for box in boxes if box.form == Form.STUB]
    assert stubs == [("gate of", "norm1")]


@pytest.mark.parametrize(("name", "said"), [("stem", "clock"), ("clock", "time_embedding")])
def test_a_short_name_is_not_that_of_another_box(name, said):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module(name, nn.Linear(3, 8))
            self.time_embedding = nn.Linear(1, 2)
            self.first, self.second = Gated(8), Chain([Gated(9), Gated(10)])

        def forward(self, x, t):
            t = self.time_embedding(t)
            return self.second(self.first(getattr(self, name)(x), t).sin(), t)

    diagram = modelviz.trace(Model(), torch.ones(64, 3), torch.ones(1, 1))
    boxes = diagram.view(collapse=["first", "second"])._view.boxes()
    assert [box.title for box in boxes if box.form == Form.STUB] == [said]


def test_the_one_layer_of_a_list_lends_its_stand_ins_the_name_of_the_list():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(4, 32))
            self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16, bias=False)

        def forward(self, x, condition):
            early, late = self.modulation(condition)[:, None].chunk(2, -1)
            return x + late * self.second(self.first(x * early).relu())

    model = Chain(Block() for _ in range(4))
    boxes = modelviz.trace(model, torch.ones(1, 64, 16), torch.ones(1, 4))._view.boxes()
    assert [box.title for box in boxes if box.form == Form.STUB] == ["modulation"]


class Attending(nn.Module):
    def __init__(self, width, adds_it):
        super().__init__()
        self.enter, self.adds_it = nn.Linear(width - 1, width), adds_it
        self.attention = nn.MultiheadAttention(width, 1, kdim=3, vdim=3, batch_first=True)

    def forward(self, x, encoder_states):
        x = self.enter(x)
        x = x + self.attention(x, encoder_states, encoder_states, need_weights=False)[0]
        return x * encoder_states.mean() if self.adds_it else x


def attending_layers(adds_it):
    class Model(nn.ModuleList):
        def forward(self, x, encoder_states):
            for layer in self:
                x = layer(x, encoder_states).sin()
            return x

    model = Model(Attending(width, adds_it) for width in range(9, 14))
    return modelviz.trace(model, torch.ones(1, 64, 8), torch.ones(1, 2, 3))


@pytest.mark.parametrize(("adds_it", "said"), [(False, "context"), (True, "ES")])
def test_what_only_cross_attentions_read_is_the_context(adds_it, said):
    boxes = [*attending_layers(adds_it).view(collapse=["Attending"])._view.boxes()]
    assert {box.title for box in boxes if box.form == Form.STUB} == {said}
    assert f"encoder_states ({said})" in [box.title for box in boxes]


def test_a_panel_calls_the_context_as_the_overview_does():
    diagram = attending_layers(adds_it=False)
    ports = {box.title: box.lines for box in diagram._view.boxes() if box.form == Form.PORT}
    assert ports["encoder_states"] == ("(context)",)


def unlined(diagram):
    return [box.title for box in diagram._view.boxes() if len({*box_colors(box, None)}) == 1]


def test_an_output_beside_its_layer_is_only_a_name_unless_it_is_coloured():
    class Model(nn.ModuleList):
        def forward(self, x):
            return {name: (x := layer(x)) for name, layer in zip("abc", self, strict=True)}

    model = Model(nn.Linear(width, width + 1) for width in (2, 3, 4))
    diagram = modelviz.trace(model, torch.ones(1, 2))
    assert unlined(diagram) == ["a", "b"]
    assert "dash" not in diagram.to_svg() + diagram.to_dot() + diagram.to_bytes("mmd").decode()
    edited = diagram.view(edits={"edit": [{"match": "a", "color": "gold"}]})
    assert unlined(edited) == ["b"]


def test_two_gates_from_one_box_get_numbers():
    forms = {"table": Form.BOX, "first": Form.PRODUCT, "second": Form.PRODUCT}
    boxes = {name: Box(name, name, form=form) for name, form in forms.items()}

    def said(*values):
        fan = [
            Link("table", k, values=frozenset([v]))
            for k, v in zip([*forms][1:], values, strict=True)
        ]
        say_purpose(stub := Box("", "table"), fan[1], fan, boxes, any_outline())
        return stub.lines

    assert (said(0, 1), said(0, 0)) == (("(gate 2)",), ("(gate)",))
