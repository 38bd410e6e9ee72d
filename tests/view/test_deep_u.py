"""A U that is too high for its page stays a U, and so do the skips between two stacks."""

import pytest
from drawn import fits_page, labels
from families import Layer, draw, nn
from geometry import crossings
from torch_models import net, torch
from truth import untruths

from modelviz.layout.arrangements.u_shape import as_u
from modelviz.layout.flow import Flow
from modelviz.passes.vocabulary import span_text


class Unit(nn.Sequential):
    def __init__(self, given, width):
        layers = (nn.Conv2d(given, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1))
        super().__init__(layers[0], nn.ReLU(), layers[1], nn.ReLU())


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.of_skip, self.of_signal = nn.Conv2d(width, 1, 1), nn.Conv2d(width, 1, 1)

    def forward(self, signal, skip):
        return skip * (self.of_skip(skip) + self.of_signal(signal)).sigmoid()


def gated_u(has_skips=True):
    def forward(self, x):
        skips = []
        for down in self.downs:
            x = nn.functional.max_pool2d(skips.append(down(x)) or skips[-1], 2)
        x = self.bottom(x)
        for up, gate, unit in zip(self.ups, self.gates, self.units, strict=True):
            x = up(x)
            x = unit(torch.cat([gate(x, skips.pop() if has_skips else x), x], 1))
        return self.head(x)

    widths = 8, 16, 32, 64
    lists = {
        "downs": [Unit(3 if n == 8 else n // 2, n) for n in widths],
        "ups": [nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[::-1]],
        "gates": [Gate(n) for n in widths[::-1]],
        "units": [Unit(2 * n, n) for n in widths[::-1]],
    }
    parts = {name: nn.ModuleList(layers) for name, layers in lists.items()}
    model = net(forward, bottom=Unit(64, 128), head=nn.Conv2d(8, 1, 1), **parts)
    return draw(model, "f32[1,3,64,64]")


@pytest.mark.parametrize("page", ["slide", "16x9cm"])
def test_each_level_of_its_right_arm_becomes_one_box(page):
    diagram = gated_u().view(page=page)
    assert fits_page(diagram) and [*as_u(Flow(diagram._view.panels[0]))]
    titles = [label.split("\n")[0] for label in labels(diagram)]
    assert {f"gates.{n} … units.{n}" for n in (1, 2)} <= {*titles} and not [*untruths(diagram)]


def test_a_v_of_one_layer_a_level_has_room_for_its_lines():
    def forward(self, x):
        skips = []
        for down in self.downs:
            skips.append(x := down(x).relu())
        x = self.ups[0](skips.pop()).relu()
        for up in self.ups[1:]:
            x = up(torch.cat([x, skips.pop()], 1)).relu()
        return x

    downs = nn.ModuleList(nn.Conv2d(4 + n, 5 + n, 4, 2, 1) for n in range(8))
    ups = nn.ModuleList(
        nn.ConvTranspose2d(n * (1 + (n < 12)), n - 1, 4, 2, 1) for n in range(12, 4, -1)
    )
    diagram = draw(net(forward, downs=downs, ups=ups), "f32[1,4,256,256]").view(page="slide")
    assert fits_page(diagram) and not crossings(diagram)


def test_an_autoencoder_is_not_cut_by_levels():
    assert not any(
        "gates.1 … units.1" in label for label in labels(gated_u(False).view(page="slide"))
    )


def test_a_range_of_ranges_is_named_by_its_two_ends():
    assert span_text("down.15 … 17", "up.0 … 2.1") == "down.15 … up.2.1"
    assert span_text("stem", "res_2 … attn_1") == "stem … attn_1"


def test_skips_between_two_stacks():
    class Joining(Layer):
        def __init__(self):
            super().__init__(16, 2)
            self.skip = nn.Linear(32, 16)

        def forward(self, x, skip):
            return super().forward(self.skip(torch.cat([x, skip], -1)))

    def forward(self, x):
        skips = [x := self.embed(x)]
        for block in self.inward:
            skips.append(x := block(x))
        x = self.middle(x)
        for block in self.outward:
            x = block(x, skips.pop())
        return x

    inward = nn.ModuleList(Layer(16, 2) for _ in range(4))
    outward = nn.ModuleList(Joining() for _ in range(4))
    parts = {
        "embed": nn.Linear(8, 16),
        "inward": inward,
        "middle": Layer(16, 2),
        "outward": outward,
    }
    diagram = draw(net(forward, **parts), "f32[1,6,8]")
    titles = [label.split("\n")[0] for label in labels(diagram)]
    assert {"inward ×4", "middle", "outward ×4"} <= {*titles}
    assert "4 skips" in [link.name for link in diagram._view.panels[0].links]
