"""Blocks of one class that lack some boxes of another share its panel."""

import random

import pytest
from drawn import words
from families import conv, draw, mlp, nn, torch
from torch_models import net
from truth import untruths

import modelviz
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice


class Timed(nn.Module):
    def __init__(self, given, width, join=lambda a, b: a + b, activation=nn.SiLU):
        super().__init__()
        self.first, self.second, self.join = conv(given, width), conv(width, width), join
        self.act, self.time = activation(), nn.Linear(16, width)
        self.shortcut = nn.Identity() if given == width else nn.Conv2d(given, width, 1)

    def forward(self, x, time):
        hidden = self.first(x) + self.time(self.act(time))[..., None, None]
        return self.join(self.second(hidden), self.shortcut(x))


class Stages(nn.Module):
    def __init__(self, widening, plain):
        super().__init__()
        self.blocks = nn.ModuleList()
        for width in (16, 32, 64):
            self.blocks.append(Timed(width // 2, width, **widening))
            self.blocks.extend(Timed(width, width, **plain) for _ in range(2))

    def forward(self, x, time):
        for block in self.blocks:
            x = block(x, time)
        return x


def drawn(widening=(), plain=(), **options):
    model = Stages(dict(widening), dict(plain))
    return draw(model, "f32[1,8,16,16]", "f32[1,16]", **options)


def letters(diagram):
    return {call.letter for box in diagram._view.boxes() for call in box.calls}


def test_the_plain_block_is_the_widening_one_without_its_shortcut():
    diagram = drawn()
    overview, panel = diagram._view.panels
    assert panel.content.lines == ("projection shortcut only where the shape changes",)
    stages = [box for box in overview.content.boxes() if box.calls]
    assert [box.details()[1] for box in stages] == ["(a) ×3"] * 3
    assert [box.lines[0].partition(" · ")[0] for box in stages] == ["C = 16", "C = 32", "C = 64"]
    assert not list(untruths(diagram))


@pytest.mark.parametrize(
    ("widening", "plain"),
    [
        ({}, {"activation": nn.Tanh}),
        ({}, {"join": lambda a, b: a * b}),
        ({"activation": lambda: nn.LeakyReLU(0.1)}, {"activation": lambda: nn.LeakyReLU(0.2)}),
        ({"join": lambda a, b: a - b}, {"join": lambda a, b: b - a}),
    ],
)
def test_any_other_difference_keeps_both_panels(widening, plain):
    assert letters(drawn(widening, plain)) == {"a", "b"}


def test_a_block_that_an_edit_asks_for_keeps_its_panel():
    edits = {"edit": [{"match": "Timed", "show": "panel"}]}
    assert letters(drawn(edits=edits)) == {"a", "b"}


class Inverted(nn.Module):
    def __init__(self, given, width, expands=True, pools=True, adds=None, activation=nn.ReLU):
        super().__init__()
        inner = given * 4 if expands else given
        self.adds = given == width if adds is None else adds
        self.expand = nn.Sequential(nn.Conv2d(given, inner, 1), activation()) if expands else None
        self.mix = nn.Sequential(nn.Conv2d(inner, inner, 3, padding=1, groups=inner), activation())
        self.pool = nn.MaxPool2d(3, 1, 1) if pools else None
        self.project = nn.Conv2d(inner, width, 1)

    def forward(self, x):
        hidden = self.mix(self.expand(x) if self.expand else x)
        hidden = self.project(self.pool(hidden) if self.pool else hidden)
        return x + hidden if self.adds else hidden


def mobile(*stages):
    """Each stage has the settings of its blocks. Its first block makes it wider."""
    blocks = [
        Inverted(8 * (number + (place > 0)), 8 * (number + 1), **settings)
        for number, stage in enumerate(stages, 1)
        for place, settings in enumerate(stage)
    ]
    return draw(nn.Sequential(*blocks), "f32[1,8,16,16]")


def stage_texts(diagram):
    return [" ".join(box.lines) for box in diagram._view.panels[0].content.boxes() if box.calls]


def test_what_no_rule_tells_is_said_by_each_stage():
    swish, plain = {"activation": nn.SiLU}, {"expands": False}
    diagram = mobile([plain, plain], [plain, {}, {}], [swish, swish])
    _, panel = diagram._view.panels
    assert "residual only where the shape stays" in panel.content.lines
    expand, mix, *_ = (box for box in panel.content.boxes() if box.uses)
    assert "optional" in expand.lines and "optional" not in mix.lines
    assert "· act" in " ".join(mix.details()) and "act: ReLU or SiLU" in panel.content.lines
    first, second, third = stage_texts(diagram)
    assert "ReLU, without expand" in first and "first:" not in first
    assert "ReLU" in second and "first: without expand" in second
    assert "SiLU" in third and "ReLU" not in third and "without" not in third
    assert not list(untruths(diagram))


def test_a_residual_that_the_shapes_do_not_tell_is_given_no_rule():
    diagram = mobile([{"expands": False}, {}], [{}, {"adds": False}], [{}, {}])
    assert "residual optional" in diagram._view.panels[1].content.lines
    assert ["first: without residual" in text for text in stage_texts(diagram)][1:] == [False, True]
    assert "without residual" in stage_texts(diagram)[1]


def test_two_forms_are_enough_for_one_panel():
    assert letters(mobile([{}, {}], [{}, {}], [{}, {}])) == {"a"}


@pytest.mark.parametrize("seed", range(12))
def test_every_use_has_the_panels_wiring_but_for_what_it_is_said_to_lack(seed):
    choose = random.Random(seed).choice
    options = {"expands": [True, False], "pools": [True, False], "adds": [None, None, False]}
    options["activation"] = [nn.ReLU, nn.ReLU, nn.SiLU]
    stages = [[{k: choose(v) for k, v in options.items()} for _ in range(3)] for _ in range(4)]
    assert not list(untruths(mobile(*stages)))


def stack(blocks, *specs):
    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x

    return draw(net(forward, blocks=nn.ModuleList(blocks)), *specs)


class Reduced(nn.Module):
    """Its keys come from a coarser image, unless the `factor` is 1."""

    def __init__(self, factor):
        super().__init__()
        self.ask, self.offer, self.out = (nn.Conv2d(8, 8, 1) for _ in range(3))
        self.shrink = nn.Conv2d(8, 8, factor, factor) if factor > 1 else None

    def forward(self, x):
        coarse = self.offer(self.shrink(x) if self.shrink else x)
        return self.out(self.ask(x) * coarse.amax((2, 3), keepdim=True))


class Around(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.first, self.inner, self.last = conv(8, 8), inner, conv(8, 8, 1)

    def forward(self, x):
        x = x + self.inner(self.first(x))
        return x + self.last(x)


def test_a_use_that_lacks_a_layer_is_given_none_of_its_settings():
    pool = nn.MaxPool2d(3, 1, 1)
    stages = [[Around(Reduced(factor)), Around(Reduced(factor)), pool] for factor in (4, 2, 1)]
    diagram = draw(nn.Sequential(*(block for stage in stages for block in stage)), "f32[1,8,16,16]")
    first, second, last = stage_texts(diagram)
    assert "4×4" in first and "2×2" in second and "stride k" in words(diagram)
    assert "without shrink" in last and "s =" not in last and "×" not in last
    assert not list(untruths(diagram))


def test_a_box_that_holds_another_thing_in_some_uses_says_where():
    class Mixer(nn.Module):
        def __init__(self, join):
            super().__init__()
            self.a, self.b, self.c, self.d, self.join = *(conv(8, 8) for _ in range(4)), join

        def forward(self, x):
            return self.d(self.join(self.a(x), self.b(x) + self.c(x)))

    joins = [torch.mul, torch.mul, torch.maximum] * 3
    diagram = stack([Around(Mixer(join)) for join in joins], "f32[1,8,16,16]")
    overview, block, *_ = diagram._view.panels
    assert [box.title for box in overview.content.boxes() if box.calls] == ["blocks ×9"]
    [inner] = (box for box in block.content.boxes() if box.title == "inner")
    assert "differs in every third block" in inner.lines and "(b) or (c)" in inner.details()
    assert not list(untruths(diagram))


class TwoStreams(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.mlp = nn.LayerNorm(8), nn.Linear(8, 8), mlp(8)

    def forward(self, image, text):
        mixed = self.mix(torch.cat([self.norm(image), text.tanh()], 1))
        image, text = image + mixed[:, :6], text + mixed[:, 6:]
        mixed = self.mlp(torch.cat([image, text], 1))
        return image + mixed[:, :6], text + mixed[:, 6:]


def test_equal_blocks_are_one_stack_though_the_first_and_the_last_are_used_otherwise():
    def forward(self, x):
        both = self.embed(x)
        image, text = both[:, :6], both[:, 6:]
        for block in self.blocks:
            image, text = block(image, text)
        return image

    blocks = nn.ModuleList(TwoStreams() for _ in range(6))
    diagram = draw(net(forward, embed=nn.Linear(4, 8), blocks=blocks), "f32[1,9,4]")
    [box] = (box for box in diagram._view.panels[0].content.boxes() if box.calls)
    assert (box.title, box.details()[1]) == ("blocks ×6", "(a) ×6")
    assert not list(untruths(diagram))


def test_no_panel_of_a_recursive_model_refers_to_itself():
    class Outer(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner
            self.convs = nn.ModuleList(nn.Conv2d(8, 8, n, padding="same") for n in (1, 3, 5))

        def forward(self, x):
            a, b, c = self.convs
            return x + c(b(self.inner(a(x))).sigmoid())

    class Middle(Outer):
        pass

    def nest(kinds):
        return kinds[0](nest(kinds[1:])) if kinds else nn.Identity()

    diagram = stack([nest([Outer, Middle, Outer]) for _ in range(3)], "f32[1,8,16,16]")
    builder = Builder(outline := diagram._outline)
    blocks = [block for block in outline.root.walk() if block.type in ("Outer", "Middle")]
    view = builder.view(Choice(panels=frozenset(map(outline.patterns.of, blocks))))
    assert [panel.content.uses[0].type for panel in view.panels[1:]] == ["Outer", "Middle", "Outer"]


def test_a_box_that_only_the_first_block_lacks_says_so():
    _, panel = mobile([{"expands": False}, {}], [{}, {}], [{}, {}])._view.panels
    expand = next(box for box in panel.content.boxes() if box.uses)
    assert "optional, not in the first layer" in expand.lines


def test_a_layer_of_a_shortcut_is_missed_only_by_blocks_that_have_the_shortcut():
    class Block(nn.Module):
        def __init__(self, given, made, stride):
            super().__init__()
            self.a, self.b = nn.Conv2d(given, made, 3, stride, 1), nn.Conv2d(made, made, 3, 1, 1)
            pool = [nn.AvgPool2d(2)] * (stride > 1)
            self.skip = nn.Sequential(*pool, *[nn.Conv2d(given, made, 1)] * (given != made))

        def forward(self, x):
            return (self.b(self.a(x).relu()) + self.skip(x)).relu()

    sizes = ((8, 16), (16, 32), (32, 32))
    rows = (
        [Block(given, made, 2), Block(made, made, 1), Block(made, made, 1)] for given, made in sizes
    )
    diagram = modelviz.trace(
        nn.Sequential(*(nn.Sequential(*row) for row in rows)), modelviz.spec("f32[1,8,32,32]")
    )
    lines = [line for box in diagram._view.boxes() for line in box.lines if "without" in line]
    assert lines == ["first: without Conv in shortcut"]
