"""A U-Net that lists all its blocks in one row is drawn level by level."""

import pytest
from drawn import labels, words
from families import FAMILIES, IMAGE, Layer, PlainU, draw, nn
from torch_models import net

import modelviz
from modelviz.layout.arrangements.u_shape import as_u
from modelviz.layout.flow import Flow
from modelviz.passes.records import Group


@pytest.fixture(scope="module")
def flat():
    return FAMILIES["flat u"]()


def levels(diagram):
    return [block.title for block in diagram._outline.root.walk() if block.kind == Group.LEVEL]


def test_each_resolution_of_each_arm_is_one_block(flat):
    assert levels(flat) == [
        "downs.1 … downs.2",
        "downs.4 … downs.5",
        "downs.7 … downs.8",
        "middle",
        "ups.0 … ups.2",
        "ups.3 … ups.5",
        "ups.6 … ups.8",
    ]
    assert [*as_u(Flow(flat._view.panels[0]))]
    assert sum("down 2×, then" in label for label in labels(flat.view(page="16x13cm"))) == 2


def test_its_modules_can_still_be_named(flat):
    assert not levels(flat.view(depth=1)) and "ups.2" in words(flat.view(expand=["ups.2"]))
    assert not modelviz.diff(flat, flat).changes


def test_an_edit_may_name_a_list_that_a_level_has_taken_apart(flat):
    edits = {"edit": [{"match": "ups.2", "name": "last of the lowest"}]}
    assert "last of the lowest" in words(flat.view(edits=edits)).replace("\n", " ")


def test_a_short_u_keeps_its_boxes():
    assert not levels(draw(PlainU(), IMAGE))


def test_long_lines_past_blocks_with_no_convolution_make_no_levels():
    def forward(self, image):
        x = first = self.patches(image).flatten(2).mT
        x = second = self.narrow(self.encoder(x))
        return self.decoder(self.middle(x) + second) * first.sum()

    def stack(width, count):
        return nn.Sequential(*(Layer(width, 2) for _ in range(count)))

    parts = {"encoder": stack(16, 12), "middle": stack(8, 6), "decoder": stack(8, 12)}
    model = net(forward, patches=nn.Conv2d(3, 16, 8, 8), narrow=nn.Linear(16, 8), **parts)
    assert not levels(draw(model, IMAGE))


def test_the_steps_of_a_decoder_that_convolves_are_no_levels():
    import torch

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.cell = nn.Conv1d(8, 8, 3, padding=1), nn.GRUCell(8, 8)

        def decode(self, x, state):
            return self.cell(x + self.conv(state[..., None])[..., 0], state)

        def forward(self, frames, state):
            results = []
            for time in range(len(frames) - 1):
                results.append(state := self.decode(frames[time], state))
            return torch.stack(results)

    diagram = draw(Decoder(), "f32[31,2,8]", "f32[2,8]")
    assert not levels(diagram) and "×30" in words(diagram) and "slice" not in words(diagram)


def test_a_level_gives_the_shape_of_its_last_block_and_not_of_a_skip(flat):
    boxes = flat.view(page="16x13cm")._view.boxes()
    found = [box for box in boxes if box.uses and box.uses[0].kind == Group.LEVEL]
    assert found and all(box.result == box.uses[0].items()[-1].outputs[0] for box in found)
