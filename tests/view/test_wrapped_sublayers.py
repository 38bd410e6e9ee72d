"""Blocks that are rows of wrappers, and the levels of a U that add their attention themselves."""

from drawn import label, labels, words
from families import Attention, draw, mlp, nn, torch
from torch_models import net
from truth import untruths
from twins import hk, jax

import modelviz


class PreNorm(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.norm, self.fn = nn.LayerNorm(32), fn

    def forward(self, x):
        return self.fn(self.norm(x))


class Residual(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, x):
        return self.fn(x) + x


def tower(depth):
    def forward(self, x):
        for attend, feed in self.layers:
            x = feed(attend(x))
        return self.norm(x)

    pairs = ([Residual(PreNorm(fn)) for fn in (Attention(), mlp(32))] for _ in range(depth))
    return net(forward, layers=nn.ModuleList(map(nn.ModuleList, pairs)), norm=nn.LayerNorm(32))


def test_a_closed_tower_of_wrappers_counts_its_blocks_and_no_panel_is_a_wrapper_of_a_norm():
    model = net(
        lambda self, a, b: self.last(self.left(a) * self.right(b)),
        left=tower(4),
        right=tower(5),
        last=tower(6),
    )
    diagram = draw(model, "f32[1,6,32]", "f32[1,6,32]", page="234x260pt")
    assert "5 blocks (a)" in label(diagram, "right") and "PreNorm" not in words(diagram)
    assert not [*untruths(diagram)]


class Resnet(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.first, self.last = (nn.Conv2d(n, width, 3, padding=1) for n in (given, width))
        self.shortcut = nn.Conv2d(given, width, 1)

    def forward(self, x):
        return self.last(self.first(x).relu()) + self.shortcut(x)


class Mixer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.out = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)

    def forward(self, x):
        return self.out(self.gate(x).sigmoid() * x.mean((2, 3), keepdim=True))


def test_a_level_with_a_residual_of_its_own_lists_its_blocks():
    def forward(self, x):
        skips = []
        for first, second, mix, down in self.downs:
            skips.append(x := first(x))
            x = second(x)
            skips.append(x := mix(x) + x)
            x = down(x)
        x = self.mid(x)
        for up, first, second, mix in self.ups:
            x = first(torch.cat((up(x), skips.pop()), 1))
            x = second(torch.cat((x, skips.pop()), 1))
            x = mix(x) + x
        return x

    widths = (8, 16, 32, 64)
    downs = [[Resnet(n, n), Resnet(n, n), Mixer(n), nn.Conv2d(n, 2 * n, 2, 2)] for n in widths]
    ups = [
        [nn.ConvTranspose2d(2 * n, n, 2, 2), Resnet(2 * n, n), Resnet(2 * n, n), Mixer(n)]
        for n in widths[::-1]
    ]
    downs, ups = (nn.ModuleList(map(nn.ModuleList, rows)) for rows in (downs, ups))
    diagram = draw(net(forward, downs=downs, mid=Resnet(128, 128), ups=ups), "f32[1,8,64,64]")
    assert sum("2 Resnets (a)" in text for text in labels(diagram)) >= 6
    assert not [*untruths(diagram)]


def test_a_focus_within_a_scan_over_layers_counts_one_layer():
    def model(x):
        def block(x):
            return x + hk.nets.MLP([16, 8], activation=jax.nn.gelu, name="mlp")(x)

        return hk.layer_stack(5)(block)(x)

    said = words(modelviz.trace(model, modelviz.spec("f32[3,8]")).view(focus="mlp"))
    assert "×5" in said and "280 each" in said and "144 params" in said
