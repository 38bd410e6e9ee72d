"""Where a row of blocks is cut into stages, and what a container says of the blocks in it."""

from families import Bottleneck, Layer, conv, draw, nn, torch
from torch_models import net
from truth import untruths


class Plain(nn.Module):
    def __init__(self, given, width, stride=1):
        super().__init__()
        self.first, self.second = conv(given, width, 3, stride), conv(width, width, 1)

    def forward(self, x):
        return self.second(self.first(x))


def counts(diagram):
    assert not list(untruths(diagram))
    boxes = (box for box in diagram._view.panels[0].content.boxes() if box.calls)
    return [sum(call.times for call in box.calls) for box in boxes]


def test_a_long_run_of_equal_blocks_is_a_stage_by_itself():
    entry = [Plain(3, 8, 2), Plain(8, 16, 2), Plain(16, 32, 2)]
    blocks = [*entry, *(Plain(32, 32) for _ in range(5)), Plain(32, 48, 2), Plain(48, 64)]
    assert counts(draw(nn.Sequential(*blocks), "f32[1,3,64,64]")) == [3, 5, 2]


def test_blocks_that_grow_wider_are_cut_where_the_resolution_changes():
    blocks = [Plain(4 + n, 5 + n, 2 if n in (0, 2, 5) else 1) for n in range(9)]
    assert counts(draw(nn.Sequential(*blocks), "f32[1,4,64,64]")) == [2, 3, 4]


def test_lists_of_blocks_are_no_stage():
    lists = [nn.Sequential(Bottleneck(16 * n, 4 * (n + 1), 1)) for n in range(1, 5)]
    diagram = draw(nn.Sequential(*lists), "f32[1,16,8,8]")
    assert counts(diagram) == [1] * 4
    assert [panel.content.title for panel in diagram._view.panels[1:]] == ["Bottleneck"]


class Spatial(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.enter, self.leave = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.transformer_blocks = nn.ModuleList([Layer(width, 2)])

    def forward(self, x):
        tokens = self.transformer_blocks[0](self.enter(x).flatten(2).mT)
        return x + self.leave(tokens.mT.reshape(x.shape))


class Level(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.resnets = nn.ModuleList(
            [Bottleneck(given, width // 4, 1), Bottleneck(width, width // 4, 1)]
        )
        self.attentions = nn.ModuleList(Spatial(width) for _ in range(2))
        self.down = nn.Conv2d(width, width, 2, 2)

    def forward(self, x):
        for resnet, attention in zip(self.resnets, self.attentions, strict=True):
            x = attention(resnet(x))
        return self.down(x)


def test_a_container_refers_to_the_transformer_block_within_its_projections():
    def forward(self, x):
        means = []
        for level in self.levels:
            means.append((x := level(x)).mean((2, 3)))
        return torch.cat(means, 1)

    levels = nn.ModuleList(Level(8 * 2**n, 16 * 2**n) for n in range(4))
    diagram = draw(net(forward, levels=levels), "f32[1,8,32,32]")
    assert "32×32" in " ".join(next(b for b in diagram._view.boxes() if b.calls).lines)
    assert "Layer" in [panel.content.title for panel in diagram._view.panels]
    assert "Spatial" not in [panel.content.title for panel in diagram._view.panels]
    assert not list(untruths(diagram))


def test_a_lone_block_in_a_list_is_drawn_as_its_like_are():
    class Wrapped(nn.Module):
        def __init__(self, given, width):
            super().__init__()
            self.layers = nn.Sequential(conv(given, 32, 1), conv(32, 32), conv(32, width, 1))

        def forward(self, x):
            return self.layers(x)

    def stage(given, width, count):
        return nn.Sequential(*(Wrapped(width if n else given, width) for n in range(count)))

    model = nn.Sequential(stage(3, 8, 2), stage(8, 16, 3), stage(16, 20, 2), stage(20, 24, 1))
    titles = [box.title for box in draw(model, "f32[1,3,8,8]")._view.panels[0].content.boxes()]
    assert not any("Conv" in title for title in titles) and len(titles) == 6


def test_a_stack_in_a_numbered_stage_has_that_stage_in_its_name():
    class Stage(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.down = nn.Conv2d(width // 2, width, 2, 2)
            self.blocks = nn.Sequential(*(Bottleneck(width, width // 4, 1) for _ in range(3)))

        def forward(self, x):
            return self.blocks(self.down(x))

    stages = nn.Sequential(*map(Stage, (16, 32, 64, 128)))
    diagram = draw(net(lambda self, x: self.stages(x), stages=stages), "f32[1,8,32,32]")
    titles = [box.title for box in diagram._view.panels[0].content.boxes() if box.calls]
    assert titles == [f"stages.{number}: 3 blocks" for number in range(4)]


def test_a_layer_does_not_repeat_the_name_of_the_frame_of_its_copies():
    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return x

    model = net(forward, layers=nn.ModuleList(nn.Linear(8, 8) for _ in range(5)))
    overview = draw(model, "f32[2,8]")._view.panels[0].content
    assert [item.title for item in overview.walk()][1:3] == ["layers ×5", "Linear 8"]
