"""Stacks whose layers have one of several mixers, and one of several MLPs."""

import pytest
from drawn import labels
from families import Attention, F, Gated, draw, mlp, nn, torch
from geometry import misdrawn
from truth import untruths

from modelviz.passes.records import Fact
from modelviz.view.labels.calls import calls_of
from modelviz.view.labels.phrases import series_phrase
from modelviz.view.records import Calling


class ShortConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.out = nn.Linear(32, 64), nn.Linear(32, 32)
        self.conv = nn.Conv1d(32, 32, 3, padding=1)

    def forward(self, x):
        first, second = self.first(x).chunk(2, -1)
        return self.out(second * self.conv(torch.sigmoid(first).mT).mT)


class Hybrid(nn.Module):
    def __init__(self, attends, is_gated):
        super().__init__()
        self.first, self.second = nn.LayerNorm(32), nn.LayerNorm(32)
        self.mixer = Attention() if attends else ShortConv()
        self.ffn = Gated(64) if is_gated else mlp(32)

    def forward(self, x):
        x = x + self.mixer(self.first(x))
        return x + self.ffn(self.second(x))


def stack(plain):
    layers = (Hybrid(place % 4 == 3, place >= plain) for place in range(12))
    diagram = draw(nn.Sequential(*layers), "f32[1,6,32]")
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return diagram, [panel for panel in diagram._view.panels if panel.content.title == "Hybrid"]


def test_two_forms_have_a_panel_each_and_their_cycle_is_told():
    diagram, panels = stack(plain=0)
    assert len(panels) == 2
    assert "( (a) ×3 then (b) ) ×3" in "\n".join(labels(diagram))


def test_more_forms_share_a_panel_whose_boxes_tell_of_each_kind():
    _, [panel] = stack(plain=2)
    boxes = {box.title: box for box in panel.content.boxes()}
    usual, rare = boxes["mixer"].lines
    assert usual.startswith("ShortConv") and rare.startswith(
        "in every fourth layer: self-attention"
    )
    usual, rare = boxes["ffn"].lines
    assert usual.startswith("gated MLP, width 64") and rare.startswith("in the first 2 layers: MLP")


@pytest.mark.parametrize("letters", ["aabaabaaa", "aabaabaabb"])
def test_a_row_that_is_nearly_a_cycle_is_only_counted(letters):
    assert calls_of(list(letters)).calling == Calling.COUNTED


def test_a_value_that_is_another_now_and_then_does_not_take_turns():
    def text(*values):
        return series_phrase([Fact("C", value, "C = {}") for value in values * 3]).text

    assert text(8, 8, 8, 16) == "C = 8 (16 in every fourth layer)"
    assert text(8, 16) == "C = 8 and 16 by turns"


class Turning(Attention):
    def __init__(self, turns):
        super().__init__()
        self.turns = turns

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        angles = torch.arange(6.0)[:, None] * torch.ones(32)

        def turn(y):
            return y * angles.cos() + torch.cat([-y[..., 16:], y[..., :16]], -1) * angles.sin()

        q, k = (turn(q), turn(k)) if self.turns else (q, k)
        return self.out(F.scaled_dot_product_attention(q, k, v))


def test_a_word_counts_for_a_block_whose_own_panel_has_it_throughout():
    layers = [Hybrid(True, place > 0) for place in range(16)]
    for place, layer in enumerate(layers):
        layer.mixer = Turning(place % 4 != 3)
    diagram = draw(nn.Sequential(*layers), "f32[1,6,32]")
    [stage] = (box for box in diagram._view.panels[0].content.boxes() if box.calls)
    assert "all but every fourth layer: rotary" in stage.lines


class Tapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Hybrid(True, True) for _ in range(17))

    def forward(self, x):
        taps = []
        for place, layer in enumerate(self.layers):
            x = layer(x)
            taps += [x] * (place >= 4 and place % 3 == 1)
        return torch.cat(taps, -1)


def test_a_stack_that_is_read_now_and_then_has_no_panel_that_only_refers_to_another():
    diagram = draw(Tapped(), "f32[1,6,32]")
    assert not [*untruths(diagram)]
    assert "block" not in [panel.content.title for panel in diagram._view.panels]


def test_the_values_of_one_kind_are_in_the_order_of_the_layers():
    layers = [Hybrid(place % 4 == 3, place >= 2) for place in range(12)]
    for layer in (layer for layer in layers[6:] if isinstance(layer.mixer, ShortConv)):
        layer.mixer.conv = nn.Conv1d(32, 32, 7, padding=3)
    assert "ShortConv, kernel 3 then 7" in "\n".join(
        labels(draw(nn.Sequential(*layers), "f32[1,6,32]"))
    )


def test_layers_are_counted_in_their_stack_and_not_among_those_of_one_panel():
    layers = [Hybrid(place % 4 == 3, place not in (2, 3)) for place in range(12)]
    for layer in layers[:2]:
        layer.mixer = nn.Linear(32, 32)
    text = "\n".join(labels(draw(nn.Sequential(*layers), "f32[1,6,32]")))
    assert "in every fourth layer: self-attention" in text and "first 2" not in text


def test_a_kind_that_the_user_has_renamed_keeps_its_name():
    diagram = stack(plain=2)[0].view(edits={"edit": [{"match": "Attention", "name": "Global"}]})
    assert any(label.startswith("Global") for label in labels(diagram))


def test_two_forms_share_a_panel_only_where_that_makes_room_for_what_is_in_them():
    layers = (Hybrid(True, place >= 3) for place in range(12))
    model = nn.Sequential(*layers)

    def mixed(page):
        diagram = draw(model, "f32[1,6,32]", page=page)
        assert not [*untruths(diagram), *misdrawn(diagram)]
        return [text for text in labels(diagram) if "in the first 3 layers" in text]

    assert not mixed("paper")
    [box] = mixed("234x330pt")
    assert "gated MLP" in box and "other" not in box


def test_a_block_with_one_attention_names_its_other_mixers():
    class Cycle(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = nn.ModuleList(nn.GRU(32, 32, batch_first=True) for _ in range(3))
            self.layer = nn.TransformerEncoderLayer(32, 4, 64, 0, batch_first=True)

        def forward(self, x):
            for cell in self.cells:
                x = x + cell(x)[0]
            return self.layer(x)

    diagram = draw(nn.Sequential(Cycle(), Cycle()), "f32[1,6,32]")
    edits = {"edit": [{"match": "Cycle", "show": "panel"}]}
    assert "3× GRU · attention, " in " ".join(labels(diagram.view(edits=edits)))
