"""What a box or a heading says where it cannot say all."""

import pytest
from drawn import items, labels
from families import IMAGE, F, conv, draw, mlp, nn, torch

from modelviz.view.labels.widths import _multiple, _ratio
from modelviz.view.records import Frame


@pytest.mark.parametrize(
    ("widths", "text"),
    [
        ((24, 48), "C"),
        ((96, 192), "4C"),
        ((6, 12), "C/4"),
        ((60, 120), "2.5C"),
        ((64, 128), "8C/3"),
    ],
)
def test_a_width_is_a_plain_fraction_of_a_letter(widths, text):
    assert _multiple(*_ratio(widths, (24, 48)), "C") == text


def test_widths_whose_ratio_is_an_accident_share_no_letter():
    assert _ratio((128, 256), (13, 26)) is None and _ratio((24, 72), (24, 48)) is None


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(8), mlp(8)

    def forward(self, x):
        return x + self.mlp(self.norm(x))


class NormAct(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.BatchNorm2d(width), nn.ReLU())


def test_a_module_of_a_batch_norm_and_an_activation_is_one_box():
    model = nn.Sequential(*(conv(3 + i, 4 + i, 1 + 2 * i) for i in range(6)), NormAct(9))
    assert any("BN · ReLU" in text and "Conv" not in text for text in labels(draw(model, IMAGE)))


class Halves(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = conv(3, 16)
        self.rest = nn.Sequential(*(conv(8 + i, 9 + i, 1 + 2 * i) for i in range(6)))

    def forward(self, x):
        a, b = self.first(x).chunk(2, 1)
        return torch.cat([self.rest(a), b], 1)


def test_a_split_is_told_after_the_layers_that_come_before_it():
    [text] = (text for text in labels(draw(Halves(), IMAGE)) if "split" in text)
    assert text.index("ReLU") < text.index("split in 2")


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 2)
        kinds = nn.Tanh, nn.ELU, nn.GELU, nn.SELU, nn.Mish, nn.Softplus, nn.Sigmoid, nn.Hardswish
        self.layers = nn.ModuleList([nn.Conv2d(3, 8, 1)])
        for kind in kinds:
            self.layers += [nn.MaxPool2d(3, 1, 1), nn.Conv2d(8, 8, 3, 1, 1), kind()]

    def forward_features(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    def forward(self, x):
        return self.head(F.silu(self.forward_features(x)).mean((2, 3)))


def test_a_method_that_is_nearly_the_whole_model_gets_no_frame_and_no_panel():
    diagram = draw(Trunk(), IMAGE)
    assert len(diagram._view.panels) == 1
    assert not any("forward_features" in text for text in labels(diagram))


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Linear(8, 8), *(Block() for _ in range(4)), nn.Tanh())
        self.up = nn.Sequential(nn.Linear(8, 64), nn.SiLU(), nn.Linear(64, 64), nn.Linear(64, 8))
        self.narrow, self.widen = nn.Linear(8, 4), nn.Linear(4, 8)

    def encode(self, x):
        return self.narrow(self.down(x))

    def decode(self, z):
        return self.up(self.widen(z))

    def forward(self, x):
        return self.decode(self.encode(x))


def test_two_methods_of_like_weight_both_get_a_frame_or_neither():
    frames = {item.title for item in items(draw(Coder(), "f32[1,5,8]")) if isinstance(item, Frame)}
    assert ("encode" in frames) == ("decode" in frames)


class ListOfLists(nn.Module):
    def __init__(self):
        super().__init__()
        makers = lambda: nn.MultiheadAttention(8, 2, batch_first=True), lambda: mlp(8)
        self.layers = nn.ModuleList(nn.ModuleList([nn.LayerNorm(8), f()]) for f in makers * 6)

    def forward(self, x):
        for place, (norm, layer) in enumerate(self.layers):
            y = norm(x)
            x = x + (layer(y) if place % 2 else layer(y, y, y, need_weights=False)[0])
        return x


def test_a_sublayer_in_a_list_of_lists_is_called_what_it_is():
    titles = [box.title for box in draw(ListOfLists(), "f32[1,5,8]")._view.boxes()]
    assert "layers" not in titles and "MLP" in titles


class Helped(Coder):
    def get_wide_code(self, x):
        return self.down(x)

    def forward(self, x):
        return self.up(self.get_wide_code(x))


def test_a_method_that_only_calls_a_module_gives_way_to_it():
    texts = "\n".join(labels(draw(Helped(), "f32[1,5,8]", collapse="down"))[1:])
    assert "down" in texts and "get_wide_code" not in texts and "Helped" not in texts


class Doubling(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.cheap = conv(8, 4, 1), conv(4, 4)

    def forward(self, x):
        return torch.cat([y := self.main(x), self.cheap(y)], 1)


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.mix, self.narrow = Doubling(), nn.MaxPool2d(3, 1, 1), Doubling()

    def forward(self, x):
        return x + self.narrow(self.mix(self.widen(x)))


def test_a_unit_that_joins_paths_twice_in_a_block_is_drawn_once():
    model = nn.Sequential(conv(3, 8), *(Twice() for _ in range(4)))
    diagram = draw(model, IMAGE)
    assert "Doubling" in [panel.content.title for panel in diagram._view.panels]
    assert [box.title for box in diagram._view.boxes()].count("concat") == 1


class Strided(nn.Module):
    def __init__(self, across, down):
        super().__init__()
        self.across = nn.Conv2d(8, 8, (1, 3), (1, across), (0, 1))
        self.down = nn.Conv2d(8, 8, (3, 1), (down, 1), (1, 0))
        self.gate, self.mix = nn.Tanh(), nn.MaxPool2d(3, 1, 1)

    def forward(self, x):
        y = self.down(self.across(x))
        return y + self.gate(self.mix(y))


def test_a_stride_that_has_no_letter_is_not_left_to_look_like_one():
    blocks = (Strided(step, 2 * step - 1) for step in (1, 2, 1, 1, 2, 1))
    assert "stride varies" in "".join(labels(draw(nn.Sequential(conv(3, 8), *blocks), IMAGE)))
