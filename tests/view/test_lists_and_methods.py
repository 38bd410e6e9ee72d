"""Names and counts where the code's containers are not the paper's blocks."""

from drawn import folds, label, labels, texts
from families import Attention, Tower, conv, draw, mlp, nn, torch
from geometry import misdrawn, outline_of
from torch_models import net
from truth import untruths
from twins import hk, jax

import modelviz
from modelviz.layout.routing.line_ends import Line
from modelviz.layout.routing.line_names import _before_joins
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.choosing.room import Room
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.records import Box


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.norm, self.inner = nn.LayerNorm(32), inner

    def forward(self, x):
        return x + self.inner(self.norm(x))


def test_a_list_of_pairs_of_wrappers_counts_its_pairs():
    def forward(self, x):
        for attend, feed in self.layers:
            x = feed(attend(x))
        return x

    pairs = (nn.ModuleList([Residual(Attention()), Residual(mlp(32))]) for _ in range(5))
    diagram = draw(net(forward, layers=nn.ModuleList(pairs)), "f32[1,6,32]")
    assert folds(diagram) == [5] and "×10" not in "".join(labels(diagram))


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.eyes, self.mouth = Tower(32, 4), Tower(48, 4, has_memory=True)
        self.projector = nn.Linear(32, 48)

    def get_features(self, image):
        return self.projector(self.eyes(image))

    def forward(self, image, ids):
        return self.mouth(ids, self.get_features(image))


def test_a_closed_tower_has_its_own_name_and_not_that_of_the_method_around_it():
    diagram = draw(Captioner(), "i64[2,12]", "i64[2,6]", page="234x360pt")
    boxes = {box.title: box for box in diagram._view.panels[0].content.boxes()}
    assert boxes["eyes"].calls and "projector" in boxes


class Helped(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.rest = nn.Linear(32, 64), nn.Linear(64, 32)

    def encode(self, x):
        return self.widen(x).view(1, 6, 64)

    def forward(self, x):
        return x + self.rest(self.encode(x).sin())


def test_a_method_that_only_calls_a_layer_names_it_in_a_model_but_not_in_a_block():
    blocks = nn.Sequential(*(Helped() for _ in range(6)))
    alone, repeated = (texts(draw(one, "f32[1,6,32]").to_svg()) for one in (Helped(), blocks))
    assert "encode" in alone and "widen" in repeated and "encode" not in repeated


def test_the_names_that_haiku_makes_of_a_class_are_not_shown():
    class ConvUnit(hk.Module):
        def __call__(self, x, width):
            return jax.nn.relu(hk.Conv2D(width, 3)(x))

    def model(x):
        for width in range(4, 21):
            x = ConvUnit(name="stem" if width == 4 else None)(x, width)
        return x

    shown = "\n".join(labels(modelviz.trace(model, modelviz.spec("f32[1,8,8,3]"))))
    assert "stem" in shown and "conv_unit" not in shown


def test_pairs_of_branches_in_a_row_do_not_drift_sideways():
    def forward(self, x):
        for left, right in zip(self.left, self.right, strict=True):
            x = torch.cat([left(x), right(x)], 1)
        return x

    left, right = (nn.ModuleList(conv(2 * n, n + 1, k) for n in (4, 5, 6)) for k in (1, 3))
    diagram = draw(net(forward, left=left, right=right), "f32[1,8,8,8]")
    groups = (g for g in diagram._figure.scene.groups if isinstance(g.subject, Box))
    xs = [outline_of(g).centre[0] for g in groups if "1×1" in "".join(labels_of(g.subject))]
    assert len(xs) == 3 and max(xs) - min(xs) < 1
    assert not [*untruths(diagram), *misdrawn(diagram)]


def labels_of(box):
    return box.title, *box.lines


def test_a_name_stands_by_a_line_only_before_another_joins_it():
    line = Line([(0, 0), (0, 10), (20, 10)], forkable_to=15)
    assert _before_joins(line).points == [(0, 0), (0, 10), (5, 10)]


def test_a_concat_of_parts_does_not_give_the_lengths_of_the_wholes():
    def forward(self, text, image):
        text, image = self.first(text), self.second(image)
        return self.last(torch.cat([text[:, :3], image, text[:, 3:]], 1))

    diagram = draw(net(forward, first=None, second=None, last=None), "f32[1,5,4]", "f32[1,7,4]")
    assert "concat" in texts(diagram.to_svg())


def test_gathered_inputs_are_one_box_only_where_they_go_one_way():
    def model(x, a, b, c, d):
        for other in (a, b, c, d):
            x = x + hk.Linear(32)(other)
        return hk.Linear(4000, name="head")(x)

    specs = (modelviz.spec(f"f32[6,{width}]") for width in (32, 2, 3, 4, 5))
    builder = Builder(modelviz.trace(model, *specs)._outline)
    shortener = Shortener(Room(builder, Fitting(), 72))
    choice = shortener.with_light_parts_gathered(shortener.with_ends_gathered(Choice()))
    assert "4 more inputs" in [box.title for box in builder.view(choice).boxes()]
    view = builder.view(shortener.with_ends_gathered(Choice()))
    boxes = {box.id: box for box in view.boxes()}
    named = {boxes[k.source].title: boxes[k.target] for k in view.panels[0].links}
    assert [named[name].uses[0].title for name in "abcd"] == [
        "linear",
        *(f"linear_{n}" for n in (1, 2, 3)),
    ]


def test_a_closed_holder_of_unlike_blocks_gives_their_channels():
    class Attending(Residual):
        def forward(self, x):
            return super().forward(x.flatten(2).mT).mT.reshape(x.shape)

    class Resnet(nn.ModuleList):
        def forward(self, x):
            return x + self[2](self[1](self[0](x)))

    class Level(nn.Module):
        def __init__(self):
            super().__init__()
            self.resnets = nn.ModuleList(Resnet(conv(32, 32, k) for k in (1, 3, 5)) for _ in "ab")
            self.attentions = nn.ModuleList(Attending(Attention()) for _ in range(2))

        def forward(self, x):
            for resnet, attention in zip(self.resnets, self.attentions, strict=True):
                x = attention(resnet(x))
            return x

    model = nn.Sequential(conv(3, 32), Level())
    assert "32 channels" in label(draw(model, "f32[1,3,8,8]", collapse="Level"), "1")
