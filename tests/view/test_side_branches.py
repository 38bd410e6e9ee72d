"""Conditioning, side outputs and dead ends must not cost a model its figure."""

import math

import pytest
from drawn import fits_page, labels
from families import IDS, IMAGE, Denoiser, F, Layer, Level, Tower, draw, mlp, nn, torch
from geometry import misdrawn
from truth import untruths

from modelviz.view.choosing.choice import Unfolder
from modelviz.view.choosing.policy import Batch, Policy, Stage
from modelviz.view.records import Form


def overview(diagram):
    return list(diagram._view.panels[0].content.boxes())


def stand_ins(diagram):
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return [box.title for box in overview(diagram) if box.form == Form.STUB]


def places(diagram):
    groups = diagram._figure.scene.groups
    boxes = overview(diagram)
    return {g.subject.title: g.marks[0].rect for g in groups if g.subject in boxes}


class Conditioned(Denoiser):
    def __init__(self):
        super().__init__()
        self.first_label, self.second_label = mlp(16, 2), mlp(16, 3)

    def forward(self, image, time, first_label, second_label):
        time = self.clock(time) + self.first_label(first_label) * self.second_label(second_label)
        x, skips = self.stem(image), []
        for level in self.downs:
            skips.append(x := level(x, time))
            x = F.max_pool2d(x, 2)
        x = self.middle(x, time)
        for level in self.ups:
            x = level(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1), time)
        return x


def test_a_u_net_with_a_summed_condition_keeps_its_u():
    diagram = draw(Conditioned(), IMAGE, *["f32[1,16]"] * 3)
    at = places(diagram)
    assert stand_ins(diagram).count("time") == 6 and fits_page(diagram)
    for down, up in (("downs.0", "ups.2"), ("downs.2", "ups.0")):
        assert at[down].right < at[up].left and abs(at[down].top - at[up].top) < 60


def test_a_level_that_joins_its_skips_says_so():
    class Up(Level):
        def forward(self, x, skip, time):
            return super().forward(torch.cat([x, skip], 1), time)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.downs = nn.ModuleList(Level(16 << i, 32 << i) for i in range(3))
            self.ups = nn.ModuleList([Up(192, 64), Up(96, 32), Up(48, 16)])

        def forward(self, x, time):
            skips = []
            for level in self.downs:
                skips.append(x)
                x = level(x, time)
            for level in self.ups:
                x = level(x, skips.pop(), time)
            return x

    boxes = overview(draw(Net(), "f32[1,16,32,32]", "f32[1,16]"))
    assert [b.title for b in boxes if "concat" in "".join(b.lines)] == ["ups.0", "ups.1", "ups.2"]


class Reader(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.text, self.unused = Tower(32, 4), nn.LayerNorm(32)
        self.text.embed = nn.Embedding(words, 32, device="meta")

    def forward(self, ids):
        return (x := self.text(ids), self.unused(x))[0]


@pytest.mark.parametrize(("words", "is_drawn"), [(100, True), (1_000_000, False)])
def test_an_unused_norm_is_drawn_unless_it_is_a_trifle(words, is_drawn):
    diagram = draw(Reader(words), IDS[0])
    assert any("leads to no output" in text for text in labels(diagram)) == is_drawn
    assert any(text.startswith("unused") for text in labels(diagram.view(depth=1)))


def test_the_ids_that_mark_placeholders_have_a_stand_in():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.see = nn.Embedding(100, 32), nn.Linear(8, 32)

        def forward(self, ids, image):
            text = self.embed(ids)
            return text.masked_scatter((ids == 3)[..., None].expand_as(text), self.see(image))

    assert stand_ins(draw(Mixed(), "i64[1,9]", "f32[1,4,8]")) == ["ids"]


def test_outputs_from_along_the_way_go_by_their_fields_even_after_copies():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.left = nn.ModuleList(Layer(32, 4) for _ in range(4))
            self.right = nn.Sequential(*(mlp(32) for _ in range(3)))
            self.fits = nn.ModuleList([nn.Linear(32, 8), nn.Linear(32, 8)])

        def forward(self, a, b):
            for layer in self.left:
                a = layer(a)
            b = self.right(b)
            c, d = self.fits[0](a), self.fits[1](b)
            sides = {"left": {"hidden": a, "pooled": c}, "right": {"hidden": b, "pooled": d}}
            return {"scores": c @ d.mT, "sum": c + d, **sides}

    boxes = draw(Pair(), "f32[2,6,32]", "f32[2,6,32]")._view.boxes()
    assert sorted(box.title for box in boxes if box.form == Form.TAP) == [
        "hidden",
        "hidden",
        "pooled",
        "pooled",
    ]


@pytest.mark.parametrize("meet", [False, True])
def test_a_module_whose_paths_never_meet_is_opened(meet):
    class Conditions(nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.text = mlp(2), nn.Linear(3, 2)

        def forward(self, time, text):
            time, text = self.time(time).sin(), self.text(text).cos()
            return time * text if meet else time, text

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conditions = Conditions()
            self.blocks = nn.Sequential(*(Layer(64, 4) for _ in range(4)))

        def forward(self, x, time, text):
            time, text = self.conditions(time, text)
            return self.blocks(x + time.sum()) * text.mean()

    diagram = draw(Model(), "f32[1,9,64]", "f32[1,2]", "f32[1,3]")
    assert ("conditions" in [box.title for box in diagram._view.boxes()]) == meet
    outline = diagram._outline
    [model] = (slot for slot in Unfolder(outline).root.children if slot.children)
    [slot] = (slot for slot in model.children if slot.first.title == "conditions")
    assert Policy(outline, {slot.id}).worth(Batch(Stage.SUBLAYER, "", False), [slot], 0) == math.inf
