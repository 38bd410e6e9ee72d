"""The shape beside a line is the one that the next layer gets."""

from families import IMAGE, F, Layer, conv, draw, nn, torch
from torch_models import net

from modelviz.layout.looks import Detail, shape_of


def shapes(diagram):
    return [box.shape for box in diagram._view.panels[0].content.boxes() if box.shape]


def test_patches_are_tokens():
    def forward(self, x):
        return self.head(self.patches(x).flatten(2).transpose(1, 2))

    model = net(forward, patches=nn.Conv2d(3, 24, 8, 8), head=nn.Linear(24, 5))
    assert shapes(draw(model, IMAGE)) == ["[1, 3, 32, 32]", "[1, 16, 24]", "[1, 16, 5]"]


def test_a_global_pool_gives_a_vector():
    model = nn.Sequential(conv(3, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))
    assert shapes(draw(model, IMAGE))[2:] == ["[1, 8]", "[1, 5]"]


def split(sizes):
    def forward(self, x):
        first, second = self.wide(x).split(sizes, 1)
        return self.left(first) + self.right(second)

    left, right = (nn.Conv2d(size, 7, 1) for size in sizes)
    return shapes(draw(net(forward, wide=nn.Conv2d(3, 8, 1), left=left, right=right), IMAGE))


def test_a_split_gives_the_shape_of_its_parts_or_none():
    assert split([4, 4])[1] == "[1, 4, 32, 32]"
    assert set(split([2, 6])) == {"[1, 3, 32, 32]", "[1, 7, 32, 32]"}


class Pooler(nn.Module):
    def __init__(self):
        super().__init__()
        self.probe, self.attn = (
            nn.Parameter(torch.ones(1, 1, 32)),
            nn.MultiheadAttention(32, 4, batch_first=True),
        )
        self.norm, self.mlp = nn.LayerNorm(32), Layer(32, 4).mlp

    def forward(self, x):
        x = self.attn(self.probe, x, x, need_weights=False)[0]
        return x + self.mlp(self.norm(x))


def test_learned_queries_do_not_hide_that_the_shape_changes():
    def forward(self, x):
        return F.relu(self.head(self.layers(x)))

    model = net(forward, layers=nn.Sequential(*(Layer(32, 4) for _ in range(16))), head=Pooler())
    diagram = draw(model, "f32[1,9,32]")
    assert "[1, 1, 32]" in shapes(diagram)


def test_a_linear_layer_across_tokens_is_given_them_transposed():
    def forward(self, x):
        return self.mix(self.norm(x).mT)

    model = net(forward, norm=nn.LayerNorm(8), mix=nn.Linear(5, 7))
    assert shapes(draw(model, "f32[1,5,8]")) == ["[1, 5, 8]", "[1, 8, 5]", "[1, 8, 7]"]


def test_a_sequence_leaves_its_convolution_as_the_next_layer_gets_it():
    model = net(
        lambda self, x: self.norm(self.conv(x).mT), conv=nn.Conv1d(3, 8, 1), norm=nn.LayerNorm(8)
    )
    assert shapes(draw(model, "f32[1,3,5]")) == ["[1, 3, 5]", "[1, 5, 8]"]


def test_where_room_is_short_shapes_stay_where_streams_meet_and_at_the_output():
    def forward(self, image, text, time):
        tokens = torch.cat([self.project(self.see(image)), self.embed(text)], 1)
        return self.head(tokens * self.clock(time))

    sizes = {"see": (3, 6), "project": (6, 8), "embed": (2, 8), "clock": (1, 8), "head": (8, 4)}
    model = net(forward, **{name: nn.Linear(*pair) for name, pair in sizes.items()})
    boxes = draw(model, "f32[1,20,3]", "f32[1,30,2]", "f32[1,1,1]")._view.boxes()
    kept = {box.title: shape_of(box, Detail.BARE) for box in boxes if box.title in sizes}
    meeting = {"project": "[1, 20, 8]", "embed": "[1, 30, 8]"}
    assert kept == dict.fromkeys(sizes, "") | meeting | {"head": "[1, 50, 4]"}
