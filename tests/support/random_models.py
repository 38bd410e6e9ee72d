"""Random Haiku models, of the families that get panels, stages, a U, towers and columns."""

import random
from dataclasses import dataclass, replace

import haiku as hk
import jax
import jax.numpy as jnp

import modelviz


@dataclass(frozen=True)
class Design:
    """How one block is built. Each family of block makes use of every field."""

    hidden: int
    activation: str
    scale: float
    eps: float
    reach: int
    """A kernel's size, or an attention's window."""
    has_bias: bool
    is_swapped: bool
    has_skip: bool


EDITS = {
    "hidden": lambda hidden: 2 * hidden,
    "activation": lambda name: "silu" if name == "relu" else "relu",
    "scale": lambda scale: scale / 4,
    "eps": lambda eps: eps * 100,
    "reach": lambda reach: reach + 2,
    "has_bias": lambda flag: not flag,
    "is_swapped": lambda flag: not flag,
    "has_skip": lambda flag: not flag,
}


class Block(hk.Module):
    def __init__(self, design, name):
        super().__init__(name=name)
        self.design = design

    @hk.transparent
    def norm(self, x):
        return hk.LayerNorm(-1, True, True, self.design.eps)(x)

    @hk.transparent
    def joined(self, x, y):
        y = y if self.design.scale == 1 else y * self.design.scale
        return x + y if self.design.has_skip else y

    @hk.transparent
    def gated(self, first, second):
        first, second = (second, first) if self.design.is_swapped else (first, second)
        return getattr(jax.nn, self.design.activation)(first) * second


class ConvBlock(Block):
    def __call__(self, x, width, stride=1, condition=None):
        design = self.design
        y = hk.Conv2D(design.hidden * width, design.reach, stride, name="spatial")(x)
        y = self.gated(self.norm(y), hk.Conv2D(design.hidden * width, 1, stride, name="gate")(x))
        if condition is not None:
            y += hk.Linear(y.shape[-1], name="condition")(condition)[:, None, None]
        y = hk.Conv2D(width, 1, with_bias=design.has_bias, name="mix")(y)
        if design.has_skip and x.shape != y.shape:
            x = hk.Conv2D(width, 1, stride, name="shortcut")(x)
        return self.joined(x, y)


class Layer(Block):
    def __call__(self, x, memory=None):
        design, (_, length, width) = self.design, x.shape
        near = abs(jnp.arange(length)[:, None] - jnp.arange(length)) < design.reach
        for name, other in {"own": None, **({} if memory is None else {"cross": memory})}.items():
            y = self.norm(x)
            attention = hk.MultiHeadAttention(2, width // 2, w_init=jnp.zeros, name=name)
            mask = near[None, None] if other is None else None
            x += attention(y, *[y if other is None else other] * 2, mask)
        y = self.norm(x)
        y = self.gated(*(hk.Linear(design.hidden * width, name=n)(y) for n in ("gate", "up")))
        return self.joined(x, hk.Linear(width, design.has_bias, name="down")(y))


class Maker:
    """Builds one model. With an `edit`, one of its blocks differs in that field."""

    def __init__(self, seed, edit):
        self.rng, self.edit, self.count = random.Random(seed), edit, 0
        self.odd = self.rng.randrange(4)
        options = [2, 4], ["relu", "gelu"], [1, 0.5], [1e-5], [1, 3], *[[True, False]] * 2, [True]
        self.design = Design(*map(self.rng.choice, options))
        self.second = self.rng.choice([None, None, "hidden", "reach", "activation"])
        """The field in which every second block differs."""

    def block(self, kind, name):
        design = self.design
        for field, is_due in ((self.second, self.count % 2), (self.edit, self.count == self.odd)):
            if field and is_due:
                design = replace(design, **{field: EDITS[field](getattr(design, field))})
        self.count += 1
        return kind(design, name)

    def tower(self, name, x, memory=None):
        def run(x):
            x = hk.Linear(16, name="embed")(x)
            for number in range(self.rng.randint(4, 5)):
                x = self.block(Layer, f"layer_{number}")(x, memory)
            return hk.LayerNorm(-1, True, True)(x)

        return hk.to_module(run)(name=name)(x) if self.rng.random() < 0.7 else run(x)

    def stages(self, image):
        x = hk.Conv2D(8, 3, name="stem")(image)
        for stage in range(self.rng.randint(2, 4)):
            for number in range(self.rng.randint(2, 3)):
                stride = 2 if stage and not number else 1
                x = self.block(ConvBlock, f"block_{stage}_{number}")(x, 16 << stage, stride)
        return hk.Linear(10, name="head")(x.mean((1, 2)))

    def u(self, image, time):
        x, skips, depth = image, [], self.rng.randint(2, 4)
        condition = hk.nets.MLP([8, 8])(time) if self.rng.random() < 0.5 else None
        for level in range(depth):
            skips.append(self.block(ConvBlock, f"down_{level}")(x, 8 << level, 1, condition))
            x = hk.max_pool(skips[-1], (2, 2, 1), (2, 2, 1), "SAME")
        x = self.block(ConvBlock, "middle")(x, 8 << depth, 1, condition)
        for level in reversed(range(depth)):
            x = jnp.concatenate([hk.Conv2DTranspose(8 << level, 2, 2)(x), skips.pop()], -1)
            x = self.block(ConvBlock, f"up_{level}")(x, 8 << level, 1, condition)
        return hk.Conv2D(3, 1, name="head")(x)

    def decoder(self, tokens):
        return hk.Linear(50, name="head")(self.tower("decoder", tokens))

    def translator(self, source, target):
        return self.tower("decoder", target, self.tower("encoder", source))

    def twins(self, image, text):
        return self.tower("vision", image).mean(1) @ self.tower("language", text).mean(1).T

    def chain(self, tokens):
        values = [self.tower("trunk", tokens)]
        for width in range(20, 20 + self.rng.randint(12, 24)):
            x = jax.nn.relu(hk.Linear(width)(values[-1]))
            if self.rng.random() < 0.2:
                x = jnp.concatenate([x, self.rng.choice(values[-4:])], -1)
            values.append(x)
        return values[-1], self.rng.choice(values)


_IMAGE, _TOKENS = "f32[1,32,32,3]", "f32[2,12,8]"
FAMILIES = {
    "stages": [_IMAGE],
    "u": [_IMAGE, "f32[1,4]"],
    "decoder": [_TOKENS],
    "translator": [_TOKENS, _TOKENS],
    "twins": [_TOKENS, _TOKENS],
    "chain": [_TOKENS],
}


def random_model(seed, edit=None):
    """The families take turns. `edit` is a key of `EDITS`."""
    family = list(FAMILIES)[seed % len(FAMILIES)]

    def net(*inputs):
        return getattr(Maker(seed, edit), family)(*inputs)

    return modelviz.trace(net, *map(modelviz.spec, FAMILIES[family]))
