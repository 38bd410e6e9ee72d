"""Blocks that share a panel must agree in the panels of their parts."""

from families import draw, nn, torch


class Inner(nn.Module):
    def __init__(self, width, value):
        super().__init__()
        self.layer = nn.Linear(width, width)
        self.register_buffer("table", torch.arange(width) * value)

    def forward(self, x):
        return (self.layer(x) * self.table).sin()


class Outer(nn.Module):
    def __init__(self, width, value):
        super().__init__()
        self.inner = Inner(width, value)

    def forward(self, x):
        return x + self.inner(x)


def test_equal_patterns_have_parts_of_equal_patterns_whatever_is_asked_first():
    model = nn.Sequential(Outer(8, 1.0), nn.Linear(8, 16), Outer(16, 1.0), Outer(16, 2.0))
    outline = draw(model, "f32[2,8]")._outline
    blocks = [block for block in outline.root.walk() if block.type == "Outer"]
    outer = [outline.patterns.of(block) for block in blocks]
    inner = [outline.patterns.of(block.subgraphs[0]) for block in reversed(blocks)][::-1]
    assert outer[0] == outer[1] != outer[2]
    assert inner[0] == inner[1] != inner[2]


def test_a_reshape_in_one_tower_leaves_its_blocks_like_those_of_the_other():
    from families import Layer, draw, nn
    from torch_models import net

    def forward(self, x):
        x = self.second(self.first(x).transpose(0, 1).contiguous().transpose(0, 1))
        return x.reshape(-1, 16)

    def tower():
        return nn.Sequential(nn.Linear(16, 16), Layer(16, 2), Layer(16, 2))

    outline = draw(net(forward, first=tower(), second=tower()), "f32[2,5,16]")._outline
    layers = [block for block in outline.root.walk() if block.type == "Layer"]
    assert len(layers) == 4 and len({*map(outline.patterns.of, layers)}) == 1


def test_blocks_that_join_other_inputs_to_their_own_value_differ():
    from families import draw, nn, torch
    from torch_models import net

    class Joining(nn.Module):
        def __init__(self, repeats):
            super().__init__()
            self.a, self.b, self.repeats = nn.Linear(4, 4), nn.Linear(12, 4), repeats

        def forward(self, x, y, z):
            return self.b(torch.cat([self.a(x), y, y if self.repeats else z], 1)).relu()

    def forward(self, x, y, z):
        return self.second(self.first(x, y, z), y, z)

    outline = draw(
        net(forward, first=Joining(False), second=Joining(True)), *["f32[2,4]"] * 3
    )._outline
    assert len({outline.patterns.of(b) for b in outline.root.walk() if b.type == "Joining"}) == 2
