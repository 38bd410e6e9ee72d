"""What lies around equal blocks must not give them panels that look the same."""

import pytest
from drawn import folds, labels
from families import F, draw, mlp, nn, torch
from torch_models import net
from truth import untruths

import modelviz
from modelviz.view.records import Form

TOKENS = "f32[1,6,16]"


class Attention(nn.Module):
    def __init__(self, width, scale=None):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(width, width) for _ in range(3))
        self.finish, self.scale = nn.Sequential(nn.Linear(width, width), nn.Tanh()), scale

    def forward(self, x, memory):
        given = (self.q(x), self.k(memory), self.v(memory))
        heads = (part.unflatten(-1, (-1, 8)).transpose(1, 2) for part in given)
        mixed = F.scaled_dot_product_attention(*heads, scale=self.scale)
        return self.finish(mixed.transpose(1, 2).flatten(2))


class Reader(nn.Module):
    def __init__(self, width=16, scale=None):
        super().__init__()
        self.attn, self.mlp = Attention(width, scale), mlp(width)

    def forward(self, x, memory=None):
        x = x + self.attn(x, x if memory is None else memory)
        return x + self.mlp(x)


class Readers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Reader() for _ in range(4))

    def forward(self, x, memory=None):
        for layer in self.layers:
            x = layer(x, memory)
        return x


def patterns(diagram, kind):
    assert not [*untruths(diagram)]
    outline = diagram._outline
    return {outline.patterns.of(block) for block in outline.root.walk() if block.type == kind}


def test_dropout_before_the_module_around_a_stack_leaves_its_first_block_equal():
    def forward(self, x):
        return self.readers(self.drop(self.enter(x)))

    model = net(forward, enter=nn.Linear(16, 16), drop=nn.Dropout(0.1), readers=Readers())
    diagram = draw(model, TOKENS)
    assert len(patterns(diagram, "Reader")) == 1 and folds(diagram) == [4]


class Queried(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries = nn.Parameter(torch.zeros(1, 3, 16))
        self.norm, self.readers = nn.LayerNorm(16), Readers()

    def forward(self, memory):
        return self.readers(self.norm(self.queries.expand(len(memory), -1, -1)), memory)


def test_a_block_on_learned_queries_equals_those_on_data():
    diagram = draw(Queried(), TOKENS)
    assert len(patterns(diagram, "Reader")) == 1 and folds(diagram) == [4]
    assert "queries" in [box.title for box in diagram._view.boxes()]


def test_a_parameter_that_is_handed_out_is_one_box():
    latents = net(lambda self: self.table.expand(1, -1, -1))
    latents.table = nn.Parameter(torch.zeros(3, 16))
    model = net(lambda self, x: self.read(self.latents(), x), latents=latents, read=Reader())
    diagram = draw(model, TOKENS)
    assert [box.title for box in diagram._view.boxes()].count("latents") == 1
    assert not [*untruths(diagram)]


@pytest.mark.parametrize(
    ("scale", "is_said"), [(lambda w: w**-0.5, False), (lambda w: 3 / w, True)]
)
def test_a_scale_by_the_root_of_the_whole_width_goes_without_saying(scale, is_said):
    rows = ([nn.Linear(a, b), Reader(b, scale(b))] for a, b in ((16, 40), (40, 56), (56, 88)))
    diagram = draw(nn.Sequential(*(layer for row in rows for layer in row)), TOKENS)
    assert len(patterns(diagram, "Reader")) == 1
    assert any("a constant varies" in label for label in labels(diagram)) == is_said


def test_a_reshape_on_the_way_out_of_a_block_does_not_change_its_modules():
    class Turning(Reader):
        def __init__(self, axis):
            super().__init__()
            self.axis = axis

        def forward(self, x):
            return super().forward(x).unflatten(1, (2, 3)).transpose(1, self.axis).flatten(1, 2)

    diagram = draw(nn.Sequential(Turning(1), Turning(2), Turning(1), Turning(2)), TOKENS)
    assert len(patterns(diagram, "Turning")) == 2 and len(patterns(diagram, "Attention")) == 1


def test_a_block_that_is_named_apart_is_not_counted_with_the_list_after_it():
    def forward(self, x, memory):
        x = self.cross(x, memory)
        for layer in self.layers:
            x = layer(x)
        return x

    model = net(forward, cross=Reader(), layers=nn.ModuleList(Reader() for _ in range(5)))
    text = "\n".join(labels(draw(model, TOKENS, "f32[1,9,16]")))
    assert "×5" in text and "×6" not in text


def test_both_stacks_of_flux_get_panels_and_all_its_inputs_stay():
    diffusers = pytest.importorskip("diffusers")
    with torch.device("meta"):
        model = diffusers.FluxTransformer2DModel().eval()
    shapes = {"hidden_states": "1,4096,64", "encoder_hidden_states": "1,256,4096", "timestep": "1"}
    shapes |= {"pooled_projections": "1,768", "img_ids": "4096,3", "txt_ids": "256,3"}
    diagram = modelviz.trace(model, **{k: modelviz.spec(f"f32[{v}]") for k, v in shapes.items()})
    boxes = list(diagram._view.panels[0].content.boxes())
    assert {box.title for box in boxes if box.form == Form.END} >= shapes.keys()
    assert [call.times for box in boxes for call in box.calls] == [19, 38]


class Skip(nn.Module):
    def forward(self, x):
        return x


class Mixing(nn.Module):
    """Only the first block of a model has no drop path."""

    def __init__(self, drop):
        super().__init__()
        self.mix, self.mlp, self.drop = nn.Linear(16, 16), mlp(16), drop

    def forward(self, x):
        x = x + self.drop(1.0 * self.mix(x.view(1, 2, 3, 16)).view(1, 6, 16))
        return x + self.drop(self.mlp(x))


def test_a_module_that_only_hands_on_leaves_its_block_equal():
    model = nn.Sequential(Mixing(nn.Identity()), Mixing(Skip()), Mixing(Skip()))
    assert len(patterns(draw(model, TOKENS), "Mixing")) == 1


class Placing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, image):
        return image + self.conv(image)


class OnTokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Placing(), Placing()
        self.mix, self.mlp = nn.Linear(4, 4), mlp(4)

    def forward(self, image):
        tokens = self.mix(self.first(image).flatten(2).mT)
        tokens = self.second(tokens.mT.reshape(image.shape)).flatten(2).mT
        return (tokens + self.mlp(tokens)).mT.reshape(image.shape)


def test_equal_blocks_of_which_the_later_get_their_images_from_tokens():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), OnTokens(), OnTokens(), OnTokens())
    assert len(patterns(draw(model, "f32[1,3,6,6]"), "OnTokens")) == 1


def test_an_odd_block_stays_apart_in_a_stack_that_follows_a_reshape():
    def forward(self, x):
        return self.blocks(self.enter(x).view(1, 4, 4, 4))

    blocks = nn.Sequential(*(Placing() for _ in range(6)))
    blocks[3].conv = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
    diagram = draw(net(forward, enter=nn.Linear(8, 64), blocks=blocks), "f32[1,8]")
    assert len(patterns(diagram, "Placing")) == 2
