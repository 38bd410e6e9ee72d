"""Stages that differ in how many blocks they hold share a panel, and each gives its number."""

import random
import re

import pytest
from drawn import labels, words
from families import IMAGE, conv, draw, nn, torch
from geometry import misdrawn
from truth import untruths


class Inner(nn.Module):
    def __init__(self, width, adds=True, kernel=3):
        super().__init__()
        self.first, self.second, self.adds = conv(width, width, 1), conv(width, width, kernel), adds

    def forward(self, x):
        return x + self.second(self.first(x)) if self.adds else self.second(self.first(x))


class Partial(nn.Module):
    def __init__(self, given, width, blocks, half=0, after=()):
        super().__init__()
        half = half or width // 2
        self.main, self.side = conv(given, half, 1), conv(given, half, 1)
        self.blocks, self.after = nn.Sequential(*blocks), nn.Sequential(*after)
        self.merge = conv(2 * half, width, 1)

    def forward(self, x):
        return self.merge(torch.cat([self.blocks(self.main(x)), self.after(self.side(x))], 1))


def backbone(stage, count=4):
    layers = [conv(3, 16)]
    for place in range(count):
        width = 32 << place
        layers += [conv(width // 2, width, 3, 2), stage(place, width)]
    return draw(nn.Sequential(*layers), "f32[1,3,64,64]")


def of_depths(depths, adds=None):
    def stage(place, width):
        has_sum = not adds or adds[place]
        return Partial(width, width, [Inner(width // 2, has_sum) for _ in range(depths[place])])

    return backbone(stage, len(depths))


def stages(diagram):
    return [box for box in diagram._view.panels[0].content.boxes() if box.calls]


def test_one_panel_has_n_and_each_stage_its_value():
    diagram = of_depths([1, 2, 8, 4])
    assert [panel.content.title for panel in diagram._view.panels[1:]] == ["Partial", "Inner"]
    assert "blocks ×n" in words(diagram)
    said = [re.search(r"C = \d+, n = \d+", box.lines[0])[0] for box in stages(diagram)]
    assert said == ["C = 16, n = 1", "C = 32, n = 2", "C = 64, n = 8", "C = 128, n = 4"]
    assert b"blocks" in diagram.to_bytes("html") and "×n" in diagram.to_bytes("mmd").decode()


def test_equal_depths_need_no_letter():
    text = words(of_depths([3, 3, 3]))
    assert "blocks ×3" in text and "n =" not in text


@pytest.mark.parametrize("seed", range(8))
def test_the_number_that_a_stage_gives_is_its_own(seed):
    chance = random.Random(seed)
    depths = chance.sample(range(1, 7), chance.randint(3, 5))
    adds = [chance.random() < 0.7 for _ in depths]
    diagram = of_depths(depths, adds)
    texts = [" ".join(box.lines) for box in stages(diagram)]
    assert [int(re.search(r"n = (\d+)", text)[1]) for text in texts] == depths
    if len(set(adds)) > 1:
        assert ["without residual" not in text for text in texts] == adds
    assert not [*untruths(diagram), *misdrawn(diagram)]


def test_a_row_of_unequal_blocks_is_not_n_of_one():
    def stage(place, width):
        kernels = [3, 5, 3] if place == 2 else [3] * (place + 1)
        return Partial(width, width, [Inner(width // 2, kernel=k) for k in kernels])

    diagram = backbone(stage)
    letters = [box.calls[0].letter for box in stages(diagram)]
    assert letters[0] == letters[1] == letters[3] != letters[2]
    assert not list(untruths(diagram))


def test_two_rows_of_other_lengths_are_not_both_n():
    def stage(place, width):
        rows = ([Inner(width // 2) for _ in range(count)] for count in (place + 2, 5 - place))
        return Partial(width, width, next(rows), after=next(rows))

    diagram = backbone(stage, 3)
    assert "×n" not in words(diagram) and not list(untruths(diagram))


def test_a_panel_within_has_the_second_letter_too():
    def stage(place, width):
        half = (10, 14, 22, 26)[place]
        return Partial(width, width, [Inner(half) for _ in range(place + 1)], half)

    inner = backbone(stage)._view.panels[2]
    assert [box.lines[0][:11] for box in inner.content.boxes() if box.lines] == [
        "Conv 1×1, D",
        "Conv 3×3, D",
    ]


def test_a_lone_block_among_them_keeps_its_frame():
    class Pyramid(nn.Module):
        def __init__(self):
            super().__init__()
            self.narrow, self.widen = conv(64, 128, 1), conv(256, 512, 1)

        def forward(self, x):
            x = self.narrow(x)
            return self.widen(torch.cat([x, nn.functional.max_pool2d(x, 5, 1, 2)], 1))

    parts = [Partial(64, 64, [Inner(32) for _ in range(depth)]) for depth in (1, 2, 3)]
    layers = [layer for part in parts for layer in (conv(64, 64), part)]
    diagram = draw(nn.Sequential(conv(3, 64), *layers, Pyramid()), IMAGE)
    frames = [frame.title for frame in diagram._view.panels[0].content.frames()]
    assert frames[1:] == ["Pyramid"], labels(diagram)


def test_a_row_around_one_with_n_gives_its_own_number():
    class Outer(Partial):
        pass

    def stage(place, width):
        half, (outer, inner) = width // 2, [(2, 4), (3, 1), (4, 2), (5, 3)][place]
        rows = ([Inner(half // 2) for _ in range(inner)] for _ in range(outer))
        return Outer(width, width, [Partial(half, half, row) for row in rows])

    diagram = backbone(stage)
    assert words(diagram).count("×n") <= 1 and not list(untruths(diagram))


class Tapped(nn.Module):
    def __init__(self, width, depth, takes_all):
        super().__init__()
        self.enter, self.takes_all = conv(width, width, 1), takes_all
        self.blocks = nn.ModuleList(Inner(width) for _ in range(depth))
        self.merge = conv(width * (1 + (depth if takes_all else 1)), width, 1)

    def forward(self, x):
        found = [self.enter(x)]
        for block in self.blocks:
            found.append(block(found[-1]))
        return self.merge(torch.cat(found if self.takes_all else [found[0], found[-1]], 1))


@pytest.mark.parametrize("takes_all", [False, True])
def test_a_row_says_if_every_block_is_concatenated(takes_all):
    text = words(backbone(lambda place, width: Tapped(width, place + 1, takes_all)))
    assert "×n" in text and ("each feeds the concat" in text) == takes_all


def test_rows_that_are_read_differently_share_no_panel():
    diagram = backbone(lambda place, width: Tapped(width, place + 2, place % 2))
    letters = [box.calls[0].letter for box in stages(diagram)]
    assert letters[0] == letters[2] != letters[1] == letters[3]


def test_rows_of_one_length_and_unlike_blocks_refer_to_their_own_panels():
    def stage(place, width):
        other = nn.Sequential(conv(width // 2, width // 2), nn.Tanh())
        blocks = [Inner(width // 2) for _ in range(3)]
        for block in blocks if place % 2 else ():
            block.second = type(other)(*other, conv(width // 2, width // 2), nn.Sigmoid())
        return Partial(width, width, blocks)

    assert not list(untruths(backbone(stage)))


@pytest.mark.parametrize("match", ["6.blocks", "2.blocks.0", "6.blocks.2"])
def test_an_edit_of_one_row_is_seen(match):
    diagram = of_depths([1, 2, 4, 3]).view(edits={"edit": [{"match": match, "name": "Special"}]})
    assert "Special" in words(diagram) and "without" not in words(diagram)
    assert not list(untruths(diagram))
