"""The first and the last of a row of blocks are drawn with the others, though used differently."""

from itertools import pairwise

import jax
import pytest
from drawn import folds, labels, words
from families import Layer, conv, draw, mlp, nn, torch
from geometry import misdrawn
from torch_models import net
from truth import untruths
from twins import hk

import modelviz
from modelviz.targets.tracing import trace_target

TOKENS = "f32[2,6,16]"


def checked(diagram):
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return diagram


def pairs(first):
    return nn.ModuleList(nn.ModuleList([first(), mlp(16)]) for _ in range(5))


def test_dropout_that_is_off_before_loose_sublayers():
    def forward(self, x):
        x = self.drop(x * 2)
        for first, second in self.layers:
            x = first(x) + x
            x = second(x) + x
        return x

    model = net(forward, drop=nn.Dropout(0.1), layers=pairs(lambda: mlp(16, 2)))
    assert folds(checked(draw(model, TOKENS))) == [5]


class Reading(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.q, self.kv = nn.LayerNorm(16), nn.Linear(16, 16), nn.Linear(16, 32)

    def forward(self, x, context):
        k, v = self.kv(context).chunk(2, -1)
        return (self.q(self.norm(x)) @ k.mT).softmax(-1) @ v


def test_learned_latents_start_the_stream_of_their_blocks():
    def forward(self, context):
        x = self.latents.expand(len(context), -1, -1)
        for first, second in self.layers:
            x = first(x, context) + x
            x = second(x) + x
        return x

    model = net(forward, latents=nn.Parameter(torch.zeros(3, 16)), layers=pairs(Reading))
    diagram = checked(draw(model, "f32[1,6,16]"))
    overview = diagram._view.panels[0]
    titles = {box.id: box.title for box in overview.content.boxes()}
    fed = {titles[link.target] for link in overview.links if titles[link.source] == "latents"}
    assert folds(diagram) == [5] and len(fed) == 2 and "+" in fed


def test_the_last_step_of_a_decoder_whose_state_is_unread():
    def step(self, word, state):
        result, state = self.cell(self.embed(word)[None], state)
        return self.head(result[0]), state

    def forward(self, ids, state):
        found = []
        for word in ids:
            scores, state = self.decoder(word, state)
            found.append(scores)
        return torch.stack(found)

    decoder = net(step, embed=nn.Embedding(9, 16), cell=nn.GRU(16, 16), head=nn.Linear(16, 9))
    diagram = checked(draw(net(forward, decoder=decoder), "i64[7,2]", "f32[1,2,16]"))
    assert folds(diagram) == [7] and "tied" not in words(diagram)


def test_a_mask_that_the_first_block_adds_to_a_bias_for_all():
    def attend(self, x, mask, bias):
        bias = self.table(torch.arange(36).view(6, 6))[..., 0] + mask if bias is None else bias
        q, k, v = self.qkv(x).chunk(3, -1)
        return x + self.out((q @ k.mT + bias).softmax(-1) @ v), bias

    def forward(self, x, mask):
        bias = None
        for block in self.blocks:
            x, bias = block(x, mask * -1e9 if bias is None else mask, bias)
        return x

    blocks = [net(attend, qkv=nn.Linear(16, 48), out=nn.Linear(16, 16)) for _ in range(5)]
    blocks[0].table = nn.Embedding(36, 1)
    model = net(forward, blocks=nn.ModuleList(blocks))
    assert folds(checked(draw(model, TOKENS, "f32[2,1,6]"))) == [5]


def test_the_first_sublayer_of_a_scan_is_like_the_later_ones():
    class Half(hk.Module):
        def __call__(self, x):
            hidden = hk.Linear(64)(hk.LayerNorm(-1, True, True)(x))
            return hk.Linear(16)(jax.nn.gelu(hidden))

    def block(x):
        x += Half(name="before")(x)
        x += hk.MultiHeadAttention(2, 8, w_init=hk.initializers.Constant(0))(*[x] * 3)
        x += hk.Conv1D(16, 3)(jax.nn.relu(hk.Conv1D(16, 3)(jax.nn.tanh(x))))
        return x + Half(name="after")(x)

    model = hk.transform(lambda x: hk.layer_stack(4)(block)(hk.Linear(16)(x)))
    outline = modelviz.trace(model, modelviz.spec(TOKENS))._outline
    halves = [block for block in outline.root.walk() if block.type == "Half"]
    assert len(halves) == 2 and len({*map(outline.patterns.of, halves)}) == 1


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)

    def forward(self, x, sublayer):
        return x + sublayer(self.norm(x))


class Wrapped(Layer):
    def __init__(self):
        super().__init__(16, 2)
        self.sublayer, self.norm = nn.ModuleList([Residual(), Residual()]), None

    def forward(self, x):
        x = self.sublayer[0](x, lambda y: self.attn(y, y, y, need_weights=False)[0])
        return self.sublayer[1](x, self.mlp)


def test_wrappers_of_an_attention_and_an_mlp_are_no_stage():
    diagram = checked(draw(nn.Sequential(*(Wrapped() for _ in range(4))), TOKENS))
    assert [label.partition("\n")[0] for label in labels(diagram) if " ×" in label] == [
        "Wrapped ×4"
    ]


def test_a_running_total_is_the_only_dashed_line():
    def block(self, x):
        return x + self.mlp(x), self.score(x).mean()

    def forward(self, x):
        total = 0
        for layer in self.layers:
            x, loss = layer(x)
            total = total + loss
        return x, total

    layers = [net(block, mlp=mlp(16), score=nn.Linear(16, 1)) for _ in range(3)]
    diagram = checked(draw(net(forward, layers=nn.ModuleList(layers)), TOKENS))
    dashed = [k for k in diagram._view.panels[0].links if k.loop and not k.is_implied]
    assert [link.source == link.target for link in dashed] == [True]


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_port_has_the_name_of_an_input_only_if_every_use_reads_that(is_shared):
    def attend(self, x, allowed):
        q, k, v = self.q(x), self.k(x), self.v(x)
        return self.out((q @ k.mT).masked_fill(~allowed, -1e9).softmax(-1) @ v)

    def forward(self, x, left, right):
        for place, layer in enumerate(self.layers):
            x = layer(x, left if is_shared or place < 3 else right).tanh() * (place + 2)
        return x

    names = "q", "k", "v", "out"
    layers = [net(attend, **{name: nn.Linear(16, 16) for name in names}) for _ in range(6)]
    model = net(forward, layers=nn.ModuleList(layers))
    [_, panel] = checked(draw(model, TOKENS, "bool[6,6]", "bool[6,6]"))._view.panels
    assert "right" not in (titles := {box.title for box in panel.content.boxes()})
    assert "left" not in titles or is_shared


def test_blocks_of_a_scan_that_read_different_carries_keep_their_patterns():
    class Cell(hk.Module):
        def __call__(self, x, gate):
            return hk.Linear(16)(hk.Linear(16)(x) * gate)

    def step(p, q):
        return Cell()(Cell()(p, p), q), q + 1

    model = hk.transform(lambda x: hk.layer_stack(3)(step)(x, jax.numpy.zeros_like(x)))
    outline = modelviz.trace(model, modelviz.spec(TOKENS))._outline
    cells = [block for block in outline.root.walk() if block.type == "Cell"]
    assert len({*map(outline.patterns.of, cells)}) == 2


def test_dropout_of_everything_is_no_identity():
    def block(rate):
        return net(lambda self, x: x + self.drop(self.mlp(x)), mlp=mlp(16), drop=nn.Dropout(rate))

    model = nn.Sequential(block(0), block(1.0), block(0))
    assert 3 not in folds(modelviz.trace(model, modelviz.spec(TOKENS)).view(depth=9))


def test_a_head_that_drops_its_last_axis_gives_that_shape():
    head = net(lambda self, x: self.layer(x).squeeze(-1), layer=nn.Linear(16, 1))
    said = words(draw(nn.Sequential(mlp(16), head, nn.Tanh()), "f32[4,16]"))
    assert "[4]" in said and "[1, 4]" not in said


def test_the_only_array_of_a_tuple_is_the_output():
    model = net(lambda self, x: (self.mlp(x), None), mlp=mlp(16))
    assert labels(draw(model, TOKENS))[-1] == "output"


def test_blocks_among_other_entries_of_a_list_have_their_class_for_a_name():
    encoder = nn.Sequential(nn.Linear(16, 16), Layer(16, 2), Layer(16, 2), nn.LayerNorm(16))
    model = net(lambda self, x: self.head(self.encoder(x)), encoder=encoder, head=mlp(16))
    assert "Layer ×2" in words(draw(model, TOKENS))


def test_a_factory_with_a_name_that_any_model_could_have(tmp_path):
    names = "make_model", "tiny"
    factories = "".join(f"def {name}(): return Layer(16, 2)\n" for name in names)
    (tmp_path / "made.py").write_text(f"from families import Layer\n{factories}")
    diagrams = (trace_target(f"{tmp_path}/made.py:{name}", [TOKENS]) for name in names)
    assert [diagram._view.title for diagram in diagrams] == ["Layer", "tiny"]


def test_a_first_copy_that_is_given_another_width_is_drawn_with_the_others():
    def forward(self, x):
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(layer(x)).sin()
        return x

    def model(*widths):
        layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((16, *widths)))
        norms = nn.ModuleList(map(nn.LayerNorm, widths))
        return checked(draw(net(forward, layers=layers, norms=norms), TOKENS))

    diagram = model(8, 8, 8, 8)
    assert folds(diagram) == [4] and "each" not in words(diagram)
    assert folds(model(4, 8, 8, 8, 8)) == [4]


def test_two_stacks_of_one_name_say_whose_they_are():
    model = nn.Transformer(16, 2, 3, 3, 32, batch_first=True)
    outer = net(
        lambda self, x: self.head(self.body(self.stem(x), x)),
        body=model,
        stem=mlp(16, 30),
        head=mlp(16, 30),
    )
    text = words(draw(outer, TOKENS))
    assert "encoder" in text and "decoder" in text


def test_ports_have_the_keys_of_a_dict():
    def encode(self, batch):
        return self.mlp(self.users(batch["user"]) * self.items(batch["item"]))

    tower = net(encode, users=nn.Embedding(90, 16), items=nn.Embedding(80, 16), mlp=mlp(16))
    model = net(lambda self, batch: self.tower(batch).sum(), tower=tower)
    diagram = modelviz.trace(model, {k: modelviz.spec("i64[2]") for k in ("user", "item")})
    panel = diagram.view(edits={"edit": [{"match": "tower", "show": "panel"}]})._view.panels[1]
    assert {"user", "item"} <= {box.title for box in panel.content.boxes()}


def test_a_gate_of_one_channel_is_not_the_width_of_its_block_and_has_a_panel():
    def attend(self, x):
        return self.conv(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()

    class Block(nn.Module):
        def __init__(self, given, width):
            super().__init__()
            self.first, self.second = conv(given, width), conv(width, width)
            self.spatial = net(attend, conv=nn.Conv2d(2, 1, 3, padding=1))

        def forward(self, x):
            x = self.second(self.first(x))
            return x * self.spatial(x)

    widths = 3, 64, 64, 128, 128, 256, 256
    diagram = draw(nn.Sequential(*map(Block, widths, widths[1:])), "f32[1,3,8,8]")
    assert "C = 128" in words(diagram) and "Conv 3×3, 1" in words(diagram)


def test_entries_of_a_mixed_list_are_called_by_their_class():
    class Mix(nn.Sequential):
        pass

    parts = (
        m for n in (2, 3, 4) for m in (nn.Linear(16, 16), Layer(16, 2), Mix(mlp(16, n), nn.Tanh()))
    )
    model = net(
        lambda self, x: [x := layer(x) for layer in self.model][-1], model=nn.ModuleList(parts)
    )
    assert "model.4" not in words(draw(model, TOKENS))
