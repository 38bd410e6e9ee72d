"""What the default figure opens, and how it tells the uses of a panel apart."""

from functools import cache

import haiku as hk
import jax
import pytest
from drawn import label, labels
from families import FAMILIES, IMAGE, Bottleneck, Denoiser, F, Layer, conv, draw, mlp, nn, torch

import modelviz
from modelviz.view.choosing.choose import _callers_first
from modelviz.view.containers import held_blocks
from modelviz.view.labels.names import class_of
from modelviz.view.records import Box, Call, Calling, Form, Frame, FrameForm, Panel, View
from modelviz.view.slots import Slot


@cache
def family(name):
    return FAMILIES[name]()


def headings(diagram):
    return [(panel.content.title, *panel.content.lines) for panel in diagram._view.panels[1:]]


def overview(diagram):
    return list(diagram._view.panels[0].content.boxes())


def test_stages_share_a_panel_for_each_kind_of_block():
    diagram = family("resnet")
    assert headings(diagram) == [
        ("Bottleneck", "with Conv projection"),
        ("Bottleneck", "with identity shortcut"),
    ]
    stages = [box for box in overview(diagram) if box.calls]
    assert [[call.times for call in box.calls] for box in stages] == [[1, 2], [1, 3], [1, 1]]
    said = [box.lines[0].partition(" · ")[0] for box in stages]
    assert said == ["C = 16, s = 1", "C = 32, s = 2", "C = 64, s = 2"]
    assert {"Conv 3×3, C, stride s · BN · ReLU", "Conv 1×1, 4C"} <= {*labels(diagram)}


def test_two_towers_of_one_pattern_have_one_panel_and_their_own_values():
    diagram = family("towers")
    first, second = (box for box in overview(diagram) if box.calls)
    assert first.calls == second.calls
    assert "4 heads, C = 32" in first.lines[0] and "8 heads, C = 64" in second.lines[0]


def test_outputs_from_along_the_way_stand_beside_their_sources():
    forms = {box.title: box.form for box in overview(family("towers"))}
    assert [forms[name] for name in ("scores", "asked", "found")] == [Form.END, *[Form.TAP] * 2]


def test_containers_with_no_room_to_open_all_list_their_blocks():
    levels = [box for box in overview(family("denoiser")) if box.calling == Calling.HELD]
    assert len(levels) == 7
    assert {box.details()[-1 - bool(box.shape)] for box in levels} == {"2 blocks (a)"}


def test_a_block_of_many_sublayers_keeps_their_names():
    said = "\n".join(labels(family("streams")))
    assert all(name in said for name in ("rows", "columns", "outgoing", "ending"))


@pytest.mark.parametrize("page", ["paper", "column", "slide"])
def test_the_stack_is_shown_inside_on_every_page(page):
    said = "\n".join(labels(family("translator").view(page=page)))
    assert said.count("×4") >= 2 and "cross-attention" in said


def test_a_scan_over_layers_is_a_stack_and_counts_one_layer():
    def net(x):
        return hk.layer_stack(6)(lambda x: x + jax.nn.relu(hk.Linear(16, name="mix")(x)))(x)

    diagram = modelviz.trace(net, modelviz.spec("f32[4,16]"))
    [frame] = list(diagram._view.panels[0].content.frames())[1:]
    assert frame.form == FrameForm.COPIES and "272 each" in frame.lines[0]
    assert "272" in label(diagram, "mix")


def test_a_recurrence_as_long_as_it_is_wide_is_no_stack():
    def net(xs):
        layer = hk.Linear(8)
        return hk.scan(lambda h, x: (jax.nn.relu(layer(h)) + x, None), layer(xs[0]), xs)[0]

    diagram = modelviz.trace(net, modelviz.spec("f32[8,8]"))
    forms = [frame.form for frame in diagram._view.panels[0].content.frames()]
    assert FrameForm.LOOP in forms and FrameForm.COPIES not in forms


def test_an_output_gives_its_own_shape_after_a_reshape_that_is_not_drawn():
    diagram = draw(nn.Sequential(nn.Linear(4, 6), nn.Unflatten(1, (2, 3))), "f32[5,4]")
    assert labels(diagram)[-1] == "output\n[5, 2, 3]"


def test_a_layer_whose_result_goes_nowhere_says_so():
    class Idle(nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.idle = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            return (self.used(x), self.idle(x))[0]

    said = {box.title: box.lines for box in overview(draw(Idle(), "f32[2,4]"))}
    assert "leads to no output" in said["idle"] and "leads to no output" not in said["used"]


def test_many_stand_ins_carry_a_short_name_that_their_box_explains():
    model = Denoiser()
    model.timestep_mixer = vars(model)["clock"] = model._modules.pop("clock")
    titles = [box.title for box in overview(draw(model, IMAGE, "f32[1,16]"))]
    assert (
        titles.count("timestep_mixer (TM)") == 1 and titles.count("TM") == 6
    )  # "time" is an input.


def test_sequential_parts_of_a_model_are_opened_where_they_stand():
    features = nn.Sequential(*(conv(3 + i, 4 + i) for i in range(12)))
    model = nn.Sequential(
        features, nn.Sequential(nn.Conv2d(15, 8, 1), nn.Tanh(), conv(8, 9), nn.Sigmoid())
    )
    assert not draw(model, IMAGE)._view.panels[1:]


def test_a_width_that_follows_the_input_needs_no_letter():
    class Inverted(nn.Module):
        def __init__(self, given, made):
            super().__init__()
            self.expand, self.mix = conv(given, 6 * given, 1), conv(6 * given, 6 * given)
            self.gate, self.project = nn.Tanh(), conv(6 * given, made, 1)

        def forward(self, x):
            return self.project(self.gate(self.mix(self.expand(x))))

    widths = (3, 8, 12, 20, 24, 40)
    said = "\n".join(labels(draw(nn.Sequential(*map(Inverted, widths, widths[1:])), IMAGE)))
    assert "Conv 1×1, 6Cin" in said and "Conv 1×1, C" in said and "D =" not in said


def test_a_table_that_two_towers_add_is_counted_once():
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Embedding(50, 8), nn.Embedding(50, 8)
            self.places = nn.Parameter(self.left.weight[:20].detach())

        def forward(self, a, b):
            return self.left(a) + self.places[:12], self.right(b) + self.places[:6]

    tables = [
        box for box in overview(draw(Both(), "i64[2,12]", "i64[2,6]")) if box.title == "places"
    ]
    assert ["tied" in " ".join(box.lines) for box in tables] == [False, True]


def test_the_first_layer_of_a_dense_block_shares_the_panel_of_the_others():
    class DenseLayer(nn.Module):
        def __init__(self, given):
            super().__init__()
            self.narrow, self.grow = conv(given, 16, 1), conv(16, 4)

        def forward(self, earlier):
            return self.grow(self.narrow(torch.cat(earlier, 1)))

    class DenseBlock(nn.ModuleDict):
        def forward(self, x):
            earlier = [x]
            for layer in self.values():
                earlier.append(layer(earlier))
            return torch.cat(earlier, 1)

    def block(given, count):
        return DenseBlock({f"layer{i}": DenseLayer(given + 4 * i) for i in range(count)})

    parts = block(3, 6), conv(27, 8, 1), block(8, 8), conv(40, 8, 1), block(8, 5)
    diagram = draw(nn.Sequential(*parts), IMAGE)
    assert headings(diagram) == [("DenseLayer",)]
    assert {"concat", "all earlier outputs, up to 8"} <= {*labels(diagram)}


def test_one_head_is_stated_where_the_panel_has_a_letter_for_the_heads():
    stages = []
    for width, heads in ((16, 1), (32, 2), (64, 4)):
        stages += nn.LazyLinear(width), nn.Sequential(Layer(width, heads), Layer(width, heads))
    diagram = draw(nn.Sequential(*stages), "f32[1,8,16]")
    said = [box.lines[0].partition(",")[0] for box in overview(diagram) if box.calls]
    assert said == ["1 head", "2 heads", "4 heads"]


def test_a_line_into_a_panel_is_named_after_the_module_that_it_comes_from():
    class Decoding(Layer):
        def forward(self, *given):
            return super().forward(*given)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Sequential(Layer(16, 2), Layer(16, 2), nn.LayerNorm(16))
            self.layers = nn.ModuleList(Decoding(16, 2, True) for _ in range(3))

        def forward(self, source, x):
            memory = self.encoder(source)
            for layer in self.layers:
                x = layer(x, memory)
            return x

    edits = {"edit": {"match": "layers", "show": "panel"}}
    view = draw(Net(), "f32[1,8,16]", "f32[1,8,16]", edits=edits)._view
    assert "encoder" in [box.title for box in view.boxes() if box.form == Form.PORT]


def test_a_mere_list_of_layers_stands_in_the_panel_of_its_block():
    class Residual(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.body = nn.Sequential(*(conv(width, width, kernel) for kernel in (1, 3, 5, 7)))

        def forward(self, x):
            return x + self.body(x)

    stages = ((conv(w // 2, w), Residual(w), Residual(w)) for w in (8, 16, 32))
    diagram = draw(nn.Sequential(*(part for stage in stages for part in stage)), "f32[1,4,8,8]")
    assert headings(diagram) == [("Residual",)]
    assert "Conv 7×7, C · BN · ReLU" in labels(diagram)


def test_a_container_lists_its_attentions_however_short_they_are():
    class Attend(nn.Module):
        def __init__(self):
            super().__init__()
            self.q, self.k, self.v, self.out = (nn.Linear(8, 8) for _ in range(4))

        def forward(self, x):
            return x + self.out(F.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x)))

    class Level(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([Bottleneck(8, 2, 1), Bottleneck(8, 2, 1)])
            self.attentions = nn.ModuleList([Attend(), Attend()])

        def forward(self, x):
            x = self.attentions[0](self.blocks[0](x)).sin()
            return self.attentions[1](self.blocks[1](x))

    outline = draw(Level(), "f32[1,8,8,8]")._outline
    [level] = (slot for slot in Slot(outline, [outline.root]).children if slot.children)
    held = held_blocks(level)
    assert [class_of(slot) for slot in held].count("Attend") == 2


def test_a_stream_that_goes_round_a_scan_enters_its_panel_once():
    class Block(hk.Module):
        def __call__(self, x):
            return x + hk.Linear(8)(jax.nn.relu(hk.Linear(16)(x)))

    def net(x):
        return hk.Linear(2)(hk.layer_stack(4)(lambda x: Block()(x))(hk.Linear(8)(x)))

    edits = {"edit": [{"match": "Block", "show": "panel"}]}
    panel = modelviz.trace(net, modelviz.spec("f32[2,4]")).view(edits=edits)._view.panels[1]
    assert sum(box.form == Form.PORT for box in panel.content.boxes()) == 2


def test_a_module_that_only_adds_is_a_sum():
    class Residual(hk.Module):
        def __call__(self, x, skip):
            return x + skip

    class Block(hk.Module):
        def __call__(self, x):
            return Residual()(hk.Linear(4)(x), x)

    diagram = modelviz.trace(lambda x: hk.Linear(2)(Block()(x)), modelviz.spec("f32[2,4]"))
    assert [box.form for box in diagram._view.boxes()].count("sum") == 1
    assert "residual" in diagram.view(depth=2).to_svg()


def test_the_mlp_of_a_block_without_attention_is_drawn_in_that_block():
    class Mixing(nn.Module):
        def __init__(self):
            super().__init__()
            self.spatial, self.mlp = nn.Conv2d(16, 16, 7, padding=3, groups=16), mlp(16)

        def forward(self, x):
            return x + self.mlp(self.spatial(x).movedim(1, -1)).movedim(-1, 1)

    diagram = draw(nn.Sequential(conv(3, 16), *(Mixing() for _ in range(6))), IMAGE)
    assert "GELU" in labels(diagram) and not headings(diagram)
    assert headings(family("translator"))


def test_a_fact_that_differs_between_uses_has_a_letter_in_their_panel():
    class Grouped(nn.Module):
        def __init__(self, groups):
            super().__init__()
            self.first, self.last = conv(16, 16, 1), conv(16, 16, 1)
            self.middle = nn.Conv2d(16, 16, 3, padding=1, groups=groups)

        def forward(self, x):
            return (x + self.last(self.middle(self.first(x)).sin())).relu()

    stages = ((Grouped(groups), Grouped(groups), nn.MaxPool2d(2)) for groups in (2, 4, 8))
    said = "\n".join(labels(draw(nn.Sequential(conv(3, 16), *sum(stages, ())), IMAGE)))
    assert "g groups" in said and "4 groups" in said


def test_a_panel_is_lettered_after_the_one_that_refers_to_it():
    def panel(letter, called):
        box = Box(letter, "", calls=tuple(Call(other, 1) for other in called))
        return Panel(letter, Frame(letter, "", items=[box]), [])

    overview, a, b, c = panel("", "a"), panel("a", "bc"), panel("b", ""), panel("c", "")
    assert _callers_first(overview, [c, a, b]) == [a, c, b]
    assert View([overview, c, b, a]).panels_as_met() == [overview, a, b, c]


def test_a_block_that_keeps_its_width_has_one_letter_for_it():
    class Widening(nn.Module):
        def __init__(self, width, factor):
            super().__init__()
            self.up, self.down = conv(width, factor * width, 1), conv(factor * width, width, 1)
            self.mix = conv(factor * width, factor * width)

        def forward(self, x):
            return x + self.down(self.mix(self.up(x)).sin())

    sizes = ((3, 8, 4), (8, 12, 4), (12, 20, 2), (20, 24, 2))
    stages = ((conv(a, b), Widening(b, factor), Widening(b, factor)) for a, b, factor in sizes)
    said = "\n".join(labels(draw(nn.Sequential(*(m for stage in stages for m in stage)), IMAGE)))
    assert "Conv 1×1, e·C ·" in said and "Cin" not in said
