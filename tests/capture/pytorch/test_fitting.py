"""Choosing among guessed inputs, and inputs that state sizes."""

import pytest
from graphs import flows, titles

import modelviz
from modelviz.capture.libraries.fitting import OPEN, fitted, floats
from modelviz.capture.request import Sizes

torch = pytest.importorskip("torch")
nn = torch.nn


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.norm = nn.Linear(12, 8), nn.LayerNorm(8)
        self.hint = nn.Conv2d(5, 8, 2, 2)

    def forward(self, image, text, hint, unused=None):
        tokens = self.patches(nn.functional.pixel_unshuffle(image, 2).flatten(2).mT)
        return torch.cat([tokens + self.hint(hint).flatten(2).mT, self.norm(text)], 1)


def test_layers_tell_the_widths_that_a_guess_leaves_open():
    model, image = Denoiser(), floats(1, OPEN, 4, 4)
    guess = {"image": image, "text": floats(1, 7, OPEN), "hint": image, "unused": floats(OPEN)}
    told = {"image": "f32[1,3,4,4]", "text": "f32[1,7,8]", "hint": "f32[1,5,4,4]"}
    assert fitted(model, [guess | {"image": floats(1, OPEN)}, guess], {}) == told
    assert not any(layer._forward_pre_hooks for layer in model.modules())


def test_if_no_guess_runs_the_one_that_gets_furthest_is_kept():
    early, late = ({"image": floats(1, channels, 4, 4)} for channels in (2, 3))
    given = {"text": floats(1, 7, 9), "hint": floats(1, 5, 4, 4)}
    assert fitted(Denoiser(), [early, late, {"image": floats(1)}], given) == late


def test_sizes_are_read_without_a_real_run():
    def pool(patches, grid):
        ((height, width),) = (grid * torch.tensor([1, 2])).tolist()
        rows = torch.repeat_interleave(grid[0])
        return patches.view(height, width).sum(1), rows

    graph = modelviz.trace(pool, floats(12), Sizes.of(2, 3)).graph
    assert [n.outputs[0] for n in graph.nodes if n.kind == "output"] == ["f32[2]", "i64[5]"]
    assert flows(graph, "grid", titles(graph, "output")[1]) and "real" not in graph.remark
    assert "real values" in modelviz.trace(pool, floats(2), modelviz.spec("i64[1,2]")).graph.remark
