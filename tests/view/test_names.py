"""What entries of lists are called, and how a panel says where a fact holds."""

import pytest
from drawn import labels
from families import F, draw, mlp, nn, resnet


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
    ("first", "second", "where"),
    [
        ("0000", "1111", "second"),
        ("0101", "0101", "every second layer"),
        ("0101", "0100", "some layers"),
    ],
)
def test_a_panel_says_in_which_of_its_uses_a_fact_holds(first, second, where):
    def tower(flags):
        return Holder(layers=nn.ModuleList(Block(flag == "1") for flag in flags))

    model = nn.Sequential()
    model.first, model.second = tower(first), tower(second)
    assert f"attention\ncausal in {where}, 4 heads" in labels(draw(model, "f32[2,6,32]"))
