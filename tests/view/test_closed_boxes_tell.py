"""What a box or a heading says of things that no panel shows."""

import pytest
from drawn import label, words
from families import Layer, conv, draw, mlp, nn, torch
from torch_models import net
from truth import untruths

from modelviz.passes.records import Role
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.containers import held_blocks

TOKENS = "f32[2,6,32]"


def checked(diagram):
    assert not [*untruths(diagram)]
    return diagram


def listing(diagram, name):
    """The view in which this module stays closed, and refers to panels for the blocks in it."""
    builder = Builder(diagram._outline)
    [whole] = (slot for slot in builder.unfolder.root.children if slot.children)
    slot = next(child for child in whole.children if child.first.title == name)
    patterns = (slot.outline.patterns.of(held.first) for held in held_blocks(slot))
    return builder.view(Choice(frozenset([whole.key]), frozenset(patterns), frozenset([slot.key])))


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(32, 32)
        self.layers = nn.ModuleList(Layer(32, 4) for _ in range(12))

    def forward(self, x):
        states = [self.embed(x)]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return states


@pytest.mark.parametrize(
    ("taken", "text"),
    [
        ((3, 6, 12), "read after 3, 6, 12 layers"),
        ((11,), "read after 11 layers"),
        (range(1, 13), "read after each layer"),
        ((1, 2, 3, 4, 5, 6, 12), "read after 7 of its layers"),
        ((12,), ""),
        ((0, 12), ""),
    ],
)
def test_after_which_layers_a_tower_is_read(taken, text):
    def forward(self, x):
        states = self.tower(x)
        return self.head(torch.cat([states[n] for n in taken], -1))

    model = net(forward, tower=Tower(), head=nn.Linear(32 * len(taken), 4))
    box = next(b for b in listing(draw(model, TOKENS), "tower").boxes() if b.title == "tower")
    assert "".join(line for line in box.lines if line.startswith("read")) == text


@pytest.mark.parametrize(("place", "word"), [(0, "pre-norm"), (3, "post-norm")])
def test_a_closed_mlp_tells_of_its_own_norm(place, word):
    layers = [*mlp(32)]
    layers.insert(place, nn.LayerNorm(32))
    model = net(lambda self, x: x + self.ff(x), ff=nn.Sequential(*layers))
    text = label(draw(model, TOKENS, collapse="ff"), "ff")
    assert word in text and text.count("norm") == 1


def test_a_norm_of_another_input_is_no_pre_norm():
    def attend(self, x, context):
        return self.attn(x, y := self.norm(context), y, need_weights=False)[0]

    cross = net(attend, norm=nn.LayerNorm(32), attn=nn.MultiheadAttention(32, 4, batch_first=True))
    model = net(lambda self, x, context: x + self.cross(x, context), cross=cross)
    assert "-norm" not in label(draw(model, TOKENS, "f32[2,9,32]", collapse="cross"), "cross")


class Spatial(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.block = nn.GroupNorm(4, 32), Layer(32, 4)
        self.enter, self.leave = nn.Conv2d(32, 32, 1), nn.Conv2d(32, 32, 1)

    def forward(self, x):
        tokens = self.block(self.enter(self.norm(x)).flatten(2).mT)
        return x + self.leave(tokens.mT.reshape(x.shape))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = conv(32, 32), conv(32, 32, 1), conv(32, 32)

    def forward(self, x):
        return x + self.third(self.second(self.first(x)))


class Level(nn.Module):
    def __init__(self):
        super().__init__()
        self.resnets = nn.ModuleList(Residual() for _ in "ab")
        self.attentions = nn.ModuleList(Spatial() for _ in "ab")
        self.down = nn.Conv2d(32, 32, 3, 2, 1)

    def forward(self, x):
        for resnet, attention in zip(self.resnets, self.attentions, strict=True):
            x = attention(resnet(x))
        return self.down(x)


def test_a_panel_tells_of_the_wrapper_that_its_callers_pass_over():
    model = net(lambda self, x: self.head(self.level(x)), level=Level(), head=conv(32, 4))
    panels = listing(draw(model, "f32[1,32,8,8]"), "level").panels[1:]
    headings = {panel.content.title: panel.content.lines for panel in panels}
    assert "wrapped in GroupNorm, 2 Conv, residual" in headings["block"]
    assert not any("wrapped" in line for line in headings["Residual"])


def test_nothing_is_said_of_wrappers_that_differ():
    level = Level()
    level.attentions[1].norm = nn.BatchNorm2d(32)
    model = net(lambda self, x: self.head(self.level(x)), level=level, head=conv(32, 4))
    panels = listing(draw(model, "f32[1,32,8,8]"), "level").panels[1:]
    assert not any("wrapped" in line for panel in panels for line in panel.content.lines)


def probed(frozen):
    def forward(self, x):
        return self.decoder(self.tower(x)[-1])

    def decode(self, x):
        return self.out(self.left(x).tanh() * self.right(x).sin())

    decoder = net(decode, left=nn.Linear(32, 4), right=nn.Linear(32, 4), out=nn.Linear(4, 2))
    tower = Tower().requires_grad_(not frozen)
    return checked(draw(net(forward, tower=tower, decoder=decoder), TOKENS))


def test_what_learns_beside_a_frozen_model_is_opened_however_light():
    assert "left" in words(probed(True)) and "left" not in words(probed(False))


def test_a_weight_that_nothing_reads_does_not_thaw_a_frozen_tower():
    tower = Tower().requires_grad_(False)
    tower.temperature = nn.Parameter(torch.ones(()))
    model = net(lambda self, x: self.head(self.tower(x)[-1]), tower=tower, head=nn.Linear(32, 4))
    diagram = draw(model, TOKENS, collapse="tower")
    box = next(box for box in diagram._view.boxes() if box.title == "tower")
    assert box.role == Role.OP and "frozen" in label(diagram, "tower")
    assert "trainable" not in label(diagram, "tower")


def test_blocks_that_take_their_own_entries_of_one_vector_share_nothing():
    def forward(self, x):
        skips = [x := layer(x) for layer in self.down]
        for number, layer in enumerate(self.up):
            x = layer(x + self.gains[number] * skips.pop())
        return x

    down, up = (nn.ModuleList(Layer(32, 4) for _ in range(5)) for _ in "ab")
    model = net(forward, down=down, up=up, gains=nn.Parameter(torch.ones(5)))
    assert "shared" not in words(checked(draw(model, TOKENS)))


def test_the_class_token_and_the_mean_of_the_others():
    def forward(self, x):
        x = self.layer(x)
        return self.head(torch.cat([x[:, 0], x[:, 1:].mean(1)], -1))

    lines = words(draw(net(forward, layer=Layer(32, 4), head=nn.Linear(64, 4)), TOKENS)).split("\n")
    assert {"first token", "drop first token", "mean of tokens"} <= {*lines}
