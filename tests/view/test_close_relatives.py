"""Forms that the usual families take in other people's code."""

import pytest
from drawn import folds, labels, words
from families import IMAGE, F, conv, draw, nn, torch
from geometry import misdrawn
from torch_models import net
from truth import untruths

import modelviz
from modelviz.view.records import Form


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.out = nn.Embedding(9, 8), nn.GRUCell(8, 8), nn.Linear(8, 9)

    def forward(self, state, target):
        token, results = torch.zeros(2, dtype=torch.long), []
        for place in range(6):
            result, state = self.step(token, state)
            token = target[:, place]
            results.append(result)
        return torch.stack(results, 1)

    def step(self, token, state):
        state = self.cell(self.embed(token), state)
        return self.out(state), state


def test_a_step_that_reads_the_start_token_is_one_of_the_steps():
    diagram = draw(Decoder(), "f32[2,8]", "i64[2,6]")
    assert folds(diagram) == [6] and "the first reads a constant" in words(diagram)
    assert not [*untruths(diagram)]


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.pairs = (
            nn.Sequential(*(nn.Linear(n, n) for _ in range(8))) for n in (8, 4)
        )

    def forward(self, values, masks):
        return {
            name: values[name] + layers(values[name]).tanh() * masks[name]
            for name, layers in (("rows", self.rows), ("pairs", self.pairs))
        }


def test_a_mask_is_not_called_as_the_activation_under_the_same_key():
    def forward(self, rows, pairs, row_mask, pair_mask):
        values = {"rows": rows, "pairs": pairs}
        for block in self.blocks:
            values = block(values, {"rows": row_mask, "pairs": pair_mask})
        return values

    model = net(forward, blocks=nn.ModuleList(Masked() for _ in range(4)))
    diagram = draw(model, "f32[5,8]", "f32[6,4]", "f32[5,1]", "f32[6,1]")
    diagram = diagram.view(edits={"edit": [{"match": "Masked", "show": "panel"}]})
    ports = {box.title for box in diagram._view.boxes() if box.form == Form.PORT}
    assert ports == {"rows", "pairs", "masks.rows", "masks.pairs"}


class Modulated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.layer = nn.LayerNorm(8, elementwise_affine=False), nn.Linear(8, 8)

    def forward(self, x, share):
        shift, scale = share.chunk(2, 1)
        return x + self.layer(self.norm(x) * (1 + scale) + shift)


def test_blocks_that_get_their_shares_of_one_modulation_are_one_stack():
    def forward(self, x, condition):
        every = self.every(condition)
        for i, block in enumerate(self.blocks):
            x = block(x, torch.cat([every[:, i : i + 1], every[:, 8 + i : 9 + i]], 1))
        return x

    model = net(forward, every=nn.Linear(4, 8), blocks=nn.ModuleList(Modulated() for _ in range(8)))
    diagram = draw(model, "f32[1,5,8]", "f32[1,16,4]")
    assert folds(diagram) == [8] and "adaLN" in words(diagram) and "concat" not in words(diagram)
    assert not [*untruths(diagram)]


class Projection(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x):
        return self.second(self.first(x).relu())


def test_a_module_that_is_an_mlp_is_one_after_another_layer_too():
    model = net(
        lambda s, x: s.project(s.pool(x).tanh()), pool=nn.Linear(8, 8), project=Projection()
    )
    [block] = (b for b in draw(model, "f32[2,8]")._outline.root.walk() if b.title == "project")
    assert block.idiom.name == "MLP"


def test_a_preactivated_block_keeps_its_order_beside_a_projection():
    def forward(self, x):
        x = self.first(x).relu()
        return self.last(self.second(self.narrow(x)).relu()) + self.shortcut(x)

    convs = {name: nn.Conv2d(3, 3, 1) for name in ("narrow", "last", "shortcut")}
    model = net(forward, first=nn.BatchNorm2d(3), second=nn.BatchNorm2d(3), **convs)
    shown = " ".join(labels(draw(model, IMAGE)))
    assert "BN · ReLU · Conv 1×1" in shown and "Conv 1×1, 3 · BN" not in shown


class Level(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        self.first, self.second = conv(given, made), conv(made, made)

    def forward(self, x, skip=None):
        if skip is not None:
            x = torch.cat([skip, F.interpolate(x, scale_factor=2)], 1)
        return self.second(self.first(x if skip is not None else F.max_pool2d(x, 2)))


def test_a_u_gives_the_size_at_its_bottom_and_after_a_last_level_of_the_skips_width():
    def forward(self, x):
        skips = [self.stem(x)]
        for down in (self.down1, self.down2, self.down3):
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up in (self.up1, self.up2, self.up3):
            x = up(x, skips.pop())
        return self.head(x)

    downs = {f"down{i}": Level(4 * 2**i, 8 * 2**i) for i in (1, 2, 3)}
    ups = {f"up{i}": type("Up", (Level,), {})(192 // 2**i, 64 // 2**i) for i in (1, 2, 3)}
    diagram = draw(net(forward, stem=conv(3, 8), head=nn.Conv2d(8, 2, 1), **downs, **ups), IMAGE)
    shown = words(diagram)
    assert "→ [1, 64, 4, 4]" in shown and shown.count("[1, 8, 32, 32]") == 2
    assert not [*misdrawn(diagram)]


def test_a_join_of_two_steps_that_a_layer_reads_keeps_its_box():
    def forward(self, x):
        steps = self.encode(x).unbind(1)
        return self.head(torch.cat([steps[0], steps[-1]], -1))

    model = net(forward, encode=nn.Linear(8, 8), head=nn.Linear(16, 2))
    assert "concat" in words(draw(model, "f32[2,32,8]"))


def test_a_first_step_that_runs_its_layers_in_another_order_stays_apart():
    class Step(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.two = nn.Linear(8, 8), nn.Linear(8, 8)

        def forward(self, x, is_first):
            first, second = (self.one, self.two) if is_first else (self.two, self.one)
            return second(first(x).tanh()).sin()

    def forward(self, x):
        for place in range(6):
            x = self.step(x, place == 0)
        return x

    assert 6 not in folds(draw(net(forward, step=Step()), "f32[2,8]"))


def test_tokens_that_only_mask_a_closed_stack_say_so():
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out = nn.Linear(8, 24), nn.Linear(8, 8)

        def forward(self, x, seen):
            q, k, v = self.qkv(x)[:, None].chunk(3, -1)
            return x + self.out(F.scaled_dot_product_attention(q, k, v, seen)[:, 0])

    def forward(self, ids):
        x = self.project(self.norm(self.embed(ids))).tanh()
        for layer in self.layers:
            x = layer(x, (ids > 0)[:, None, None])
        return x

    parts = {"embed": nn.Embedding(9, 8), "norm": nn.LayerNorm(8), "project": nn.Linear(8, 8)}
    model = net(forward, **parts, layers=nn.ModuleList(Attending() for _ in range(6)))
    assert "(mask)" in words(draw(model, "i64[2,5]", collapse="Attending"))


def test_an_encoder_and_a_decoder_that_are_functions_keep_their_frames():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy

    def recur(layer, xs):
        def cell(h, x):
            i, f, g, o = jnp.split(jnp.concatenate([x, h[0]], -1) @ layer["w"] + layer["b"], 4, -1)
            c = jax.nn.sigmoid(f) * h[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            y = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (y, c), y

        return jax.lax.scan(cell, (jnp.zeros((2, 8)),) * 2, xs)[1]

    def encode(own, x):
        x = recur(own["second"], recur(own["first"], own["table"][x]))
        for layer in own["rest"]:
            x = x + recur(layer, x)
        return x

    def decode(own, y, memory):
        y = recur(own["first"], own["table"][y]) * memory
        for layer in own["rest"]:
            y = y + recur(layer, y)
        return recur(own["second"], y)

    def model(params, source, target):
        return decode(params["dec"], target, encode(params["enc"], source))

    def side():
        first, second, *rest = ({"w": jnp.ones((16, 32)), "b": jnp.ones(32)} for _ in range(6))
        return {"table": jnp.ones((9, 8)), "first": first, "second": second, "rest": rest}

    ids = modelviz.spec("i32[5,2]")
    view = modelviz.trace(model, {"enc": side(), "dec": side()}, ids, ids)._view
    assert {"encode", "decode"} <= {frame.title for frame in view.panels[0].content.frames()}


def test_a_table_in_a_scan_over_layers_has_the_shape_of_one_layer():
    hk = pytest.importorskip("haiku")

    def block(x):
        for _ in range(8):
            x = hk.Linear(4)(x).clip(-1, 2)
        bias = hk.get_parameter("table", (2, 4), init=hk.initializers.Constant(1))
        return (x + bias) * x

    def model(x):
        return hk.layer_stack(7)(block)(x)

    shown = words(modelviz.trace(model, modelviz.spec("f32[3,2,4]")))
    assert "2×4" in shown and "7×2×4" not in shown
