"""What entries of lists are called, and how a panel says where a fact holds."""

from itertools import pairwise

import pytest
from drawn import labels
from families import F, conv, draw, mlp, nn, resnet

from modelviz.passes.vocabulary import span_text
from modelviz.view.labels.phrases import ordinal


def titles(diagram):
    return [box.title for box in diagram._view.boxes() if box.title]


class Holder(nn.Module):
    def __init__(self, **modules):
        super().__init__()
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        for module in self.children():
            for entry in module:
                x = entry(x)
        return x.sin()


@pytest.mark.parametrize("name", ["net", "mlp", "layers", "classifier"])
def test_the_layers_of_a_sequence_are_called_what_they_are(name):
    diagram = draw(Holder(**{name: mlp(8)}), "f32[2,8]")
    assert {"Linear 32", "Linear 8"} <= {*titles(diagram)}
    assert f"{name}.2" in titles(diagram.view(depth=9))


def test_the_only_entry_of_a_list_has_its_name():
    model = Holder(to_out=nn.ModuleList([nn.Linear(8, 4), nn.Dropout()]))
    assert "to_out" in titles(draw(model, "f32[2,8]"))


def test_like_entries_keep_the_index_that_tells_them_apart():
    class Heads(Holder):
        def forward(self, x):
            return [head(x) for head in self.heads]

    model = Heads(heads=nn.ModuleList([nn.Linear(8, 4), nn.Linear(8, 2)]))
    assert {"heads.0", "heads.1"} <= {*titles(draw(model, "f32[2,8]"))}


def test_a_stage_of_one_block_is_counted_as_the_others_are():
    stem, *stages = resnet()
    blocks = nn.ModuleList([stages[0][0], *stages[1], *stages[2]])
    said = titles(draw(Holder(stem=stem, blocks=blocks), "f32[1,3,32,32]"))
    assert [t for t in said if t.startswith("blocks")] == ["blocks ×1", "blocks ×4", "blocks ×2"]


class Attention(nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.is_causal = is_causal
        self.q, self.k, self.v, self.o = (nn.Linear(32, 32) for _ in range(4))

    def forward(self, x):
        heads = (f(x).unflatten(-1, (4, 8)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(*heads, is_causal=self.is_causal)
        return self.o(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.attn, self.mlp = Attention(is_causal), mlp(32)

    def forward(self, x):
        return (x := x + self.attn(x)) + self.mlp(x)


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ("0000", "1111", "causal in second, 4 heads"),
        ("0101", "0101", "4 heads\nevery second layer: causal"),
        ("0101", "0100", "4 heads\nevery second layer of the first 6: causal"),
        ("0110", "0100", "causal in some layers, 4 heads"),
    ],
)
def test_a_panel_says_in_which_of_its_uses_a_fact_holds(first, second, said):
    def tower(flags):
        return Holder(layers=nn.ModuleList(Block(flag == "1") for flag in flags))

    model = nn.Sequential()
    model.first, model.second = tower(first), tower(second)
    assert f"attention\n{said}" in labels(draw(model, "f32[2,6,32]"))


class Inverted(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        wide = 4 * given
        self.conv = nn.Sequential(conv(given, wide, 1), conv(wide, wide), nn.Conv2d(wide, made, 1))

    def forward(self, x):
        y = self.conv(x)
        return x + y if x.shape == y.shape else y


def test_entries_of_a_list_of_features_are_called_by_their_class_and_drawn_alike():
    widths = [8, 16, 16, 16, 24, 24, 32]
    blocks = (Inverted(*pair) for pair in pairwise(widths))
    diagram = draw(Holder(features=nn.Sequential(conv(3, 8), *blocks)), "f32[1,3,16,16]")
    called = [box.title for box in diagram._view.boxes() if box.calls]
    assert called == ["Inverted ×3", "Inverted ×2", "Inverted ×1"]


def test_a_method_that_only_computes_a_layer_gives_way_to_that_layer():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(10, 8), nn.Linear(8, 2)

        def get_vectors(self, ids):
            return self.table(ids)

        def forward(self, ids):
            return self.head(self.get_vectors(ids))

    diagram = draw(Model(), "i64[2,6]")
    assert titles(diagram) == ["ids", "table", "head", "output"]
    assert any("get_vectors" in text for text in labels(diagram.view(depth=9)))


def test_one_trunk_that_is_cut_into_methods_has_no_frame():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.fc = resnet(), nn.Linear(256, 2)

        def forward_features(self, x):
            return self.body(x).relu()

        def forward_head(self, x):
            return self.fc(x.mean((2, 3)))

        def forward(self, x):
            return self.forward_head(self.forward_features(x))

    said = labels(draw(Model(), "f32[1,3,32,32]"))
    assert "fc" in [text.partition("\n")[0] for text in said]
    assert not any("forward_" in text for text in said)


def test_the_layers_of_copies_do_not_take_the_name_of_their_list():
    diagram = draw(Holder(parts=nn.ModuleList(mlp(8) for _ in range(3))), "f32[2,8]")
    assert {"Linear 32", "Linear 8"} <= {*titles(diagram)} and "parts" not in titles(diagram)


def test_a_numbered_layer_says_what_it_is():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.linear_1 = nn.Linear(8, 4), nn.Linear(4, 2)

        def forward(self, x):
            return self.linear_1(self.linear(x))

    assert any(text.startswith("linear_1\nLinear 2") for text in labels(draw(Model(), "f32[2,8]")))


def test_the_count_of_a_failed_model_is_not_called_the_whole():
    with pytest.raises(RuntimeError) as caught:
        draw(nn.Sequential(nn.Linear(8, 4), nn.Linear(5, 2), nn.Linear(2, 2)), "f32[2,8]")
    assert "parameters before the failure" in labels(caught.value.diagram)[0]


@pytest.mark.parametrize("noun", ["layer", "block"])
def test_one_of_a_stack_is_called_what_the_code_calls_it(noun):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module(f"{noun}s", nn.ModuleList(Block(i % 2 == 1) for i in range(4)))

        def forward(self, x):
            for block in getattr(self, f"{noun}s"):
                x = block(x)
            return x

    assert f"attention\n4 heads\nevery second {noun}: causal" in labels(
        draw(Model(), "f32[2,6,32]")
    )


def test_a_last_block_that_stands_apart_keeps_its_number():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.head = nn.ModuleList(Block(False) for _ in range(5)), nn.Linear(32, 2)

        def forward(self, x):
            states = [x := layer(x) for layer in self.layers]
            return self.head(states[-2]), x

    titles = [text.partition("\n")[0] for text in labels(draw(Model(), "f32[2,6,32]"))]
    assert [t for t in titles if t.startswith("layers")] == ["layers ×4", "layers: 5th"]
    assert [*map(ordinal, (2, 3, 12, 21, 113))] == ["2nd", "3rd", "12th", "21st", "113th"]


def test_a_span_of_nested_entries_keeps_every_index_of_its_end():
    assert span_text("output_blocks.7.2", "output_blocks.11.1") == "output_blocks.7.2 … 11.1"
    assert span_text("residual_conv3x3_0", "residual_conv3x3_5") == "residual_conv3x3_0 … 5"
