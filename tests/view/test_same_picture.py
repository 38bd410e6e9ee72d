"""One network, written in each framework as its users would, gives one picture but for names."""

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import pytest
from jax_checks import import_nnx
from older import nnx_list

import modelviz
from modelviz.ir.measure import params_of
from modelviz.view.records import Frame

WIDTHS = (32, 16, 10)
WORDS, WIDTH, DEPTH = 50, 16, 3


def attend(q, k, v, softmax):
    return softmax(q @ k.mT * 0.25, -1) @ v


def haiku_mlp():
    class Mlp(hk.Module):
        def __call__(self, x):
            for width in WIDTHS[:-1]:
                x = jax.nn.relu(hk.Linear(width)(x))
            return hk.Linear(WIDTHS[-1])(x)

    return lambda x: Mlp()(x)


def linen_mlp():
    class Mlp(nn.Module):
        @nn.compact
        def __call__(self, x):
            for width in WIDTHS[:-1]:
                x = nn.relu(nn.Dense(width)(x))
            return nn.Dense(WIDTHS[-1])(x)

    return Mlp


def nnx_mlp():
    nnx = import_nnx()

    class Mlp(nnx.Module):
        def __init__(self, rngs):
            sizes = zip((8, *WIDTHS), WIDTHS, strict=False)
            self.layers = nnx_list([nnx.Linear(*size, rngs=rngs) for size in sizes])

        def __call__(self, x):
            for layer in self.layers[:-1]:
                x = nnx.relu(layer(x))
            return self.layers[-1](x)

    return Mlp


def equinox_mlp():
    class Mlp(eqx.Module):
        layers: list

        def __init__(self, key):
            sizes = zip((8, *WIDTHS), WIDTHS, strict=False)
            self.layers = [eqx.nn.Linear(*size, key=key) for size in sizes]

        def __call__(self, x):
            for layer in self.layers[:-1]:
                x = jax.nn.relu(layer(x))
            return self.layers[-1](x)

    return Mlp


def torch_mlp():
    torch = pytest.importorskip("torch")

    class Mlp(torch.nn.Module):
        def __init__(self):
            super().__init__()
            sizes = zip((8, *WIDTHS), WIDTHS, strict=False)
            self.layers = torch.nn.ModuleList(torch.nn.Linear(*size) for size in sizes)

        def forward(self, x):
            for layer in self.layers[:-1]:
                x = torch.relu(layer(x))
            return self.layers[-1](x)

    return Mlp


def haiku_transformer():
    class Attention(hk.Module):
        def __call__(self, x):
            q, k, v = (hk.Linear(WIDTH, name=name)(x) for name in "qkv")
            return hk.Linear(WIDTH, name="out")(attend(q, k, v, jax.nn.softmax))

    class Block(hk.Module):
        def __call__(self, x):
            x = x + Attention()(hk.LayerNorm(-1, True, True)(x))
            hidden = hk.Linear(4 * WIDTH)(hk.LayerNorm(-1, True, True)(x))
            return x + hk.Linear(WIDTH)(jax.nn.gelu(hidden))

    class Transformer(hk.Module):
        def __call__(self, tokens):
            x = hk.Embed(WORDS, WIDTH)(tokens)
            for _ in range(DEPTH):
                x = Block()(x)
            return hk.Linear(WORDS)(x)

    return lambda tokens: Transformer()(tokens)


def linen_transformer():
    class Attention(nn.Module):
        @nn.compact
        def __call__(self, x):
            q, k, v = (nn.Dense(WIDTH, name=name)(x) for name in "qkv")
            return nn.Dense(WIDTH, name="out")(attend(q, k, v, nn.softmax))

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = x + Attention()(nn.LayerNorm()(x))
            hidden = nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))
            return x + nn.Dense(WIDTH)(nn.gelu(hidden))

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.Embed(WORDS, WIDTH)(tokens)
            for _ in range(DEPTH):
                x = Block()(x)
            return nn.Dense(WORDS)(x)

    return Transformer


def object_transformer(base, linear, norm, embed, listed, softmax, gelu, rows=lambda layer: layer):
    """NNX, Equinox and PyTorch differ in their layers, not in how a model is laid out."""

    class Attention(base):
        q: base
        k: base
        v: base
        out: base

        def __init__(self):
            super().__init__()
            self.q, self.k, self.v, self.out = (linear(WIDTH, WIDTH) for _ in range(4))

        def forward(self, x):
            q, k, v = (rows(layer)(x) for layer in (self.q, self.k, self.v))
            return rows(self.out)(attend(q, k, v, softmax))

    class Block(base):
        first: base
        attention: base
        second: base
        up: base
        down: base

        def __init__(self):
            super().__init__()
            self.first, self.attention, self.second = norm(WIDTH), Attention(), norm(WIDTH)
            self.up, self.down = linear(WIDTH, 4 * WIDTH), linear(4 * WIDTH, WIDTH)

        def forward(self, x):
            x = x + self.attention(rows(self.first)(x))
            return x + rows(self.down)(gelu(rows(self.up)(rows(self.second)(x))))

    class Transformer(base):
        embedding: base
        blocks: list
        head: base

        def __init__(self):
            super().__init__()
            self.embedding, self.head = embed(WORDS, WIDTH), linear(WIDTH, WORDS)
            self.blocks = listed([Block() for _ in range(DEPTH)])

        def forward(self, tokens):
            x = rows(self.embedding)(tokens)
            for block in self.blocks:
                x = block(x)
            return rows(self.head)(x)

    if not hasattr(base, "forward"):
        for cls in Attention, Block, Transformer:
            cls.__call__ = cls.forward
    return Transformer


def nnx_transformer():
    nnx = import_nnx()
    layers = [
        lambda *sizes, cls=cls: cls(*sizes, rngs=nnx.Rngs(0))
        for cls in (nnx.Linear, nnx.LayerNorm, nnx.Embed)
    ]
    return object_transformer(nnx.Module, *layers, nnx_list, nnx.softmax, nnx.gelu)


def equinox_transformer():
    linear, embed = (
        lambda *sizes, cls=cls: cls(*sizes, key=jax.random.key(0))
        for cls in (eqx.nn.Linear, eqx.nn.Embedding)
    )
    layers = linear, eqx.nn.LayerNorm, embed
    return object_transformer(eqx.Module, *layers, list, jax.nn.softmax, jax.nn.gelu, jax.vmap)


def torch_transformer():
    torch = pytest.importorskip("torch")
    layers = torch.nn.Linear, torch.nn.LayerNorm, torch.nn.Embedding, torch.nn.ModuleList
    return object_transformer(torch.nn.Module, *layers, torch.softmax, torch.nn.functional.gelu)


def outline(model, spec):
    """The frames, boxes and links of the default figure, without the names of modules."""
    panels = modelviz.trace(model, modelviz.spec(spec))._view.panels
    numbers = {}

    def describe(item):
        if isinstance(item, Frame):
            return item.form, item.copies, [describe(part) for part in item.items]
        numbers[item.id] = len(numbers)
        return item.form, item.role, item.result, item.calls, sum(map(params_of, item.uses))

    boxes = [describe(panel.content) for panel in panels]
    links = (link for panel in panels for link in panel.links)
    return boxes, sorted((numbers[link.source], numbers[link.target]) for link in links)


@pytest.mark.parametrize("make", [linen_mlp, nnx_mlp, equinox_mlp, torch_mlp])
def test_an_mlp(make):
    boxes, edges = outline(make(), "f32[8]")
    assert (boxes, edges) == outline(haiku_mlp(), "f32[8]")
    assert edges == [(i, i + 1) for i in range(6)]


@pytest.mark.parametrize(
    "make", [linen_transformer, nnx_transformer, equinox_transformer, torch_transformer]
)
def test_a_transformer(make):
    boxes, edges = outline(make(), "i32[7]")
    assert (boxes, edges) == outline(haiku_transformer(), "i32[7]")
    assert [part[1] for part in boxes[0][2] if part[0] == "copies"] == [DEPTH]
