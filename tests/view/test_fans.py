"""Many like branches side by side are one box, and so is a stack whose layers all feed a sum."""

import pytest
from drawn import folds, label, labels, words
from families import F, conv, draw, nn, torch
from geometry import misdrawn
from torch_models import net
from truth import untruths

from modelviz.passes.records import Fact
from modelviz.view.labels.phrases import fan_phrase, series_phrase

IMAGE = "f32[1,8,64,64]"


def checked(diagram):
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return diagram


def tables(sizes):
    def forward(self, ids):
        return torch.stack([table(ids[:, i]) for i, table in enumerate(self.tables)], 1)

    model = net(forward, tables=nn.ModuleList(nn.Embedding(size, 8) for size in sizes))
    return checked(draw(model, f"i64[2,{len(sizes)}]"))


def test_tables_of_many_sizes_are_one_box_that_gives_their_range():
    text = label(tables([300, 20_000, 50, 700, 90, 1000]), "tables.0")
    assert "tables ×6" in text and "50×8 to 20,000×8" in text
    assert "in all" in text and "each" not in text and "in parallel" in text


def test_a_few_unequal_branches_keep_their_boxes():
    assert not folds(tables([300, 20, 50, 700]))


def pyramid(ending):
    def forward(self, x):
        levels = [x := down(x) for down in self.downs]
        return ending(self, levels)

    downs = nn.ModuleList(conv(8, 8, stride=2) for _ in range(4))
    heads = {name: nn.Sequential(conv(8, 8), nn.Conv2d(8, 3, 1)) for name in ("kind", "place")}
    return checked(draw(net(forward, downs=downs, **heads), IMAGE))


def test_one_head_on_every_level_is_drawn_once_with_no_shape():
    diagram = pyramid(lambda m, levels: torch.cat([m.kind(x).flatten(2) for x in levels], 2))
    [head] = [text for text in labels(diagram) if text.startswith("kind")]
    assert "×4" in head and "shared" in head and "[1, 3, 4, 4]" not in words(diagram)


def test_two_heads_that_take_turns_are_drawn_once_each():
    diagram = pyramid(lambda m, levels: [(m.kind(x), m.place(x)) for x in levels])
    assert words(diagram).count("Conv 1×1, 3") <= 2


def test_calls_that_lead_to_different_places_stay_apart():
    def ending(self, levels):
        total, *others = [self.kind(x) for x in levels]
        for other in others:
            total = F.max_pool2d(total, 2) * other
        return total

    assert not any("in parallel" in text for text in labels(pyramid(ending)))


def waves(dilations, total):
    def layer(self, x):
        z = self.filter(x).tanh()
        return x + self.res(z), self.skip(z)

    def forward(self, x):
        skips = []
        for block in self.layers:
            x, skip = block(x)
            skips.append(skip)
        return total(skips)

    def block(d):
        wide = nn.Conv1d(8, 8, 3, dilation=d, padding=d)
        return net(layer, filter=wide, res=nn.Conv1d(8, 8, 1), skip=nn.Conv1d(8, 4, 1))

    return checked(draw(net(forward, layers=nn.ModuleList(map(block, dilations))), "f32[1,8,99]"))


@pytest.mark.parametrize(("total", "name"), [(sum, "sum"), (torch.stack, "stack")])
@pytest.mark.parametrize("cycles", [1, 2])
def test_layers_that_all_feed_one_sum_are_one_stack(total, name, cycles):
    diagram = waves([1, 2, 4, 8, 16, 32] * cycles, total)
    text = "\n".join(labels(diagram))
    assert f"layers ×{6 * cycles}" in text and f"each feeds the {name}" in text
    assert "dilation 1, 2, 4 … 32" + ", repeated" * (cycles > 1) in text
    assert ("to the sum" in text) == (name == "sum")
    assert len(diagram._view.panels) == 2 and "optional" not in text


def test_a_sum_that_leaves_a_layer_out_is_not_said_to_have_each():
    diagram = waves([1, 2, 4, 8, 16, 32], lambda skips: sum(skips[:2] + skips[3:]))
    assert "×6" not in words(diagram) and "sum of 5" in words(diagram)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([2, 4, 8, 16, 32, 64], "2, 4, 8 … 64"),
        ([9, 8, 7, 6, 5, 3], "9 … 3"),
        ([2, 3, 9] * 3, "2, 3, 9, repeated"),
        ([2, 3, 3, 9, 2, 3, 9, 9], "2 to 9"),
        ([2, 2, 2, 4, 2, 4, 4, 2, 4], "2 or 4"),
        ([2, 2, 4, 2, 2, 2, 4, 4, 2], "2 or 4"),
        ([2, 4] * 4, "2 and 4 by turns"),
        ([5, 2, 90, 4, 7, 8], "2 to 90"),
        ([2, 3, 4, 5, 6, 7, 2, 3], "2 to 7"),
    ],
)
def test_a_long_series_claims_only_the_order_that_it_has(values, text):
    assert series_phrase([Fact("n", value) for value in values]).text == text


def branches(widths, **options):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)

    inner = (nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, n)) for n in widths)
    return checked(draw(net(forward, branches=nn.ModuleList(inner)), "f32[2,8]", **options))


def test_an_edited_branch_leaves_its_fan():
    edits = {"edit": [{"match": "branches.2", "name": "Mine"}]}
    assert "Mine" in words(branches([3, 4, 5, 6, 7, 9, 10], edits=edits))


def test_the_join_of_a_fan_counts_tensors_and_not_shapes():
    assert "concat 6 tensors" in words(branches([2, 4, 2, 4, 4, 6]))


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (["0.05", "0.3", "0.1", "0.15", "0.5", "0.2"], "0.05 to 0.5"),
        (["10×4", "20×64", "30×2", "40×4", "50×4", "500×8"], "of various sizes"),
        (["1×7", 3, "7×1"], "1×7 or 3×3 or 7×1"),
    ],
)
def test_a_fan_gives_a_range_only_if_all_lie_in_it(values, text):
    facts = [Fact("n", v, "{0}×{0}" if isinstance(v, int) else "{}") for v in values]
    assert fan_phrase(facts, "layer").text == text


def test_branches_with_names_of_their_own_keep_them():
    names = "age", "city", "clicks", "device", "hour", "query"

    def forward(self, *given):
        return torch.cat([tower(x) for tower, x in zip(self.children(), given, strict=True)], 1)

    towers = {
        name: nn.Sequential(nn.Linear(4 + i, 8), nn.GELU(), nn.Linear(8, 8))
        for i, name in enumerate(names)
    }
    text = words(checked(draw(net(forward, **towers), *(f"f32[2,{4 + i}]" for i in range(6)))))
    assert all(name in text for name in names)


def test_branches_that_share_their_sources_in_pairs_are_no_fan():
    def forward(self, x):
        a, b = self.left(x), self.right(x)
        return torch.cat([end(y) for end, y in zip(self.ends, (x, a, a, b, b), strict=True)], 1)

    ends = nn.ModuleList(conv(8, 4, kernel) for kernel in (1, 3, 5, 3, 5))
    model = net(forward, left=conv(8, 8, 1), right=conv(8, 8, 3), ends=ends)
    assert "in parallel" not in words(checked(draw(model, IMAGE)))
