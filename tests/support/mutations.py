"""Random stacks of equal blocks, and the same stack with one thing changed in one block.

A block is a few stages. A stage is a function of `h`, the block's input `x` and some choices, and
is written once for both frameworks. `benchmarks/mutations.py` runs many of these.
"""

import math
import random
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import numpy as np
from drawn import labels

import modelviz

N = 8
"""Every axis but the batch has this size, so that no shape gives a change away."""
X = np.random.default_rng(0).normal(size=(2, N, N)).astype("float32")
STAGES = {}


def stage(**choices):
    def register(function):
        STAGES[function.__name__] = function, choices
        return function

    return register


@stage(form=["x@w", "w@x", "x@w.T", "flipped"], part=[0, 1])
def linear(f, h, x, form, part):
    w = f.weight((2, N, N))[part]
    return w @ h if form == "w@x" else h @ {"x@w": w, "x@w.T": w.T}.get(form, f.flip(w, 0))


@stage(name=["relu", "gelu", "silu", "tanh", "sigmoid", "elu", "softplus"])
def activation(f, h, x, name):
    return getattr(f.nn, name)(h)


@stage(slope=[0.01, 0.1, 0.10001], approximate=[False, True])
def library_options(f, h, x, slope, approximate):
    return f.nn.leaky_relu(f.gelu(h, approximate) - 0.5, slope)


@stage(op=["add", "sub", "mul", "truediv", "rsub", "rtruediv"], number=[0.5, 2, 2.0002, -2])
def arithmetic(f, h, x, op, number):
    return getattr(f.np.abs(h) + 1, f"__{op}__")(number)


@stage(op=["add", "sub", "rsub", "mul"], other=["x", "h"])
def residual(f, h, x, op, other):
    return getattr(f.np.sin(h), f"__{op}__")(x if other == "x" else f.np.cos(h))


@stage(axis=[1, 2], eps=[1e-5, 1e-2], power=[2, 4])
def norm(f, h, x, axis, eps, power):
    return h / f.np.sqrt((h**power).mean(axis, keepdims=True) + eps)


@stage(name=["softmax", "log_softmax", "cumsum", "flip", "roll", "sort"], axis=[0, 1, 2])
def along_axis(f, h, x, name, axis):
    return getattr(f, name)(h, axis)


@stage(low=[-1, -0.5], high=[0.5, 1])
def clip(f, h, x, low, high):
    return f.np.clip(h, low, high)


@stage(
    mask=["tril", "distance", "table", "buffer"],
    ahead=[0, 1, N],
    window=[2, 3, N],
    fill=[-1e9, -3.0],
    scale=[1, N**-0.5],
)
def attention(f, h, x, mask, ahead, window, fill, scale):
    table = np.tri(N, k=ahead, dtype=bool) & ~np.tri(N, k=-window, dtype=bool)
    if mask == "tril":
        allowed = f.np.triu(f.np.tril(f.np.ones((N, N)), ahead), 1 - window) > 0
    elif mask == "distance":
        distance = f.np.arange(N)[:, None] - f.np.arange(N)[None, :]
        allowed = (distance >= -ahead) & (distance < window)
    else:
        allowed = f.buffer(table) if mask == "buffer" else f.np.asarray(table)
    return f.softmax(f.np.where(allowed, h @ x.mT * scale, fill), -1) @ h


@stage(causal=[False, True], order=["hhx", "hxh", "xhh", "hxx"], scale=[None, 0.1])
def fused_attention(f, h, x, causal, order, scale):
    values = {"h": f.np.sin(h).reshape(2, N, 2, -1), "x": x.reshape(2, N, 2, -1)}
    return f.attend(*(values[key] for key in order), causal, scale).reshape(2, N, N)


@stage(theta=[100.0, 1e4], wave=["cos", "sin"], start=[0, 1])
def rotary(f, h, x, theta, wave, start):
    angles = f.np.arange(start, start + N)[:, None] / theta ** (f.np.arange(N) / N)
    return h * getattr(f.np, wave)(angles)


@stage(rows=[False, True], how=["index", "broadcast"], source=["weight", "data", "table"])
def broadcast(f, h, x, rows, how, source):
    if source == "table":
        vector = f.np.arange(N) / N
    else:
        vector = f.weight((N,)) if source == "weight" else h.mean((0, 1))
    vector = vector[:, None] if rows else vector[None, :]
    return h + (f.np.broadcast_to(vector, (2, N, N)) if how == "broadcast" else vector)


@stage(through=["float32", "float16", "bfloat16", "int32"])
def cast(f, h, x, through):
    return f.np.sin(f.cast(f.cast(h * 3, through), "float32"))


@stage(order=["ab", "ba", "aa"], axis=[1, 2], how=["split", "unstack", "slice"])
def gate(f, h, x, order, axis, how):
    both = f.np.concatenate([f.np.sin(h), f.np.cos(x)], axis)
    if how == "slice":
        first, second = (both[:, :N], both[:, N:]) if axis == 1 else (both[..., :N], both[..., N:])
    else:
        first, second = f.halves(both, axis) if how == "split" else f.np.stack([h, x + 1])
    left, right = ({"a": first, "b": second}[key] for key in order)
    return f.np.tanh(left) - right


@stage(axes=[(0, 1, 3, 2), (0, 2, 1, 3), (0, 3, 2, 1)], heads=[2, 4])
def shuffle(f, h, x, axes, heads):
    return f.permute(h.reshape(2, N, heads, -1), axes).reshape(2, N, N)


@stage(fill=["zeros", "ones", "twos"], swap=[False, True], limit=[0, 0.5])
def threshold(f, h, x, fill, swap, limit):
    other = f.np.full_like(h, 2) if fill == "twos" else getattr(f.np, f"{fill}_like")(h)
    return f.np.where(h > limit, *((other, h) if swap else (h, other)))


@stage(start=[0, 1, 2], value=[0.0, 1.0])
def shift(f, h, x, start, value):
    return f.pad(h, value)[..., start : start + N]


@stage(index=[1, np.s_[:, 0], np.s_[:, 1], np.s_[:, 5], 0], value=[0.0, 2.0])
def write(f, h, x, index, value):
    return f.write(f.np.sin(h), index, value)


@stage(first=["h", "x"], op=["add", "mul"])
def outer(f, h, x, first, op):
    a, b = (h.sum(1), x.sum(1))[:: 1 if first == "h" else -1]
    return h + getattr(a[:, None], f"__{op}__")(b[..., None]) / N


@stage(seed=[0, 1, 2], kept=[False, True])
def gather(f, h, x, seed, kept):
    order = np.random.default_rng(seed).permutation(N).astype("int32")
    return h[:, f.buffer(order) if kept else f.np.asarray(order)]


@stage(rate=[0.1, 0.2, 0.5])
def dropout(f, h, x, rate):
    return f.dropout(h, rate)


@stage(padding=[(1, 1), (2, 0), (0, 2)], pool=["max", "mean"])
def convolution(f, h, x, padding, pool):
    y = f.convolve(h, f.weight((N, N, 3)), padding)
    return h + (f.np.amax if pool == "max" else f.np.mean)(y, 1, keepdims=True)


@dataclass
class Mutation:
    blocks: list
    """Each block's stages, as names with their choices."""
    mutant: list
    place: int
    what: str


def mutation(seed):
    rng = random.Random(seed)
    names = ["linear", *rng.sample(sorted(STAGES), rng.randint(2, 4))]
    rng.shuffle(names)
    block = [(n, {key: rng.choice(among) for key, among in STAGES[n][1].items()}) for n in names]
    at = rng.randrange(len(block))
    name, chosen = block[at]
    key = rng.choice(sorted(chosen))
    value = rng.choice([value for value in STAGES[name][1][key] if value != chosen[key]])
    blocks = [block] * rng.randint(4, 6)
    mutant, place = list(blocks), rng.randrange(len(blocks))
    mutant[place] = [*block[:at], (name, chosen | {key: value}), *block[at + 1 :]]
    return Mutation(blocks, mutant, place, f"{name} {chosen}: {key} → {value}")


def run_block(f, stages, x):
    h = x
    for name, chosen in stages:
        h = STAGES[name][0](f, h, x, **chosen)
    return x + f.np.tanh(h / 2)


def weight_values(shape, number):
    values = np.random.default_rng(number).normal(size=shape) / math.sqrt(N)
    return values.astype("float32")


def torch_functions():
    import torch

    F = torch.nn.functional

    def attend(q, k, v, causal, scale):
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale).transpose(
            1, 2
        )

    def write(h, index, value):
        h[index] = value
        return h

    return SimpleNamespace(
        np=torch,
        nn=F,
        attend=attend,
        write=write,
        gelu=lambda h, approximate: F.gelu(h, approximate="tanh" if approximate else "none"),
        softmax=F.softmax,
        log_softmax=F.log_softmax,
        cumsum=torch.cumsum,
        flip=lambda h, axis: h.flip(axis),
        roll=lambda h, axis: h.roll(1, axis),
        sort=lambda h, axis: h.sort(axis).values,
        cast=lambda h, dtype: h.to(getattr(torch, dtype)),
        halves=lambda h, axis: h.chunk(2, axis),
        permute=torch.permute,
        pad=lambda h, value: F.pad(h, (1, 1), value=value),
        dropout=F.dropout,
        convolve=lambda h, w, padding: F.conv1d(F.pad(h, padding), w),
    )


def in_torch(blocks):
    """Returns the trace of the model, and its output on real numbers."""
    import torch

    class Block(torch.nn.Module):
        def __init__(self, stages, number):
            super().__init__()
            self.stages, self.number = stages, number
            self(torch.asarray(X))

        def forward(self, x):
            f, counts = torch_functions(), {"w": count(), "b": count()}

            def member(kind, register, make):
                name = f"{kind}{next(counts[kind])}"
                if not hasattr(self, name):
                    register(name, make(self.number * 100 + int(name[1:])))
                return getattr(self, name)

            def parameter(shape, number):
                return torch.nn.Parameter(torch.asarray(weight_values(shape, number)))

            f.weight = lambda shape: member(
                "w", self.register_parameter, lambda n: parameter(shape, n)
            )
            f.buffer = lambda array: member(
                "b", self.register_buffer, lambda _: torch.asarray(array)
            )
            return run_block(f, self.stages, x)

    with torch.random.fork_rng():
        model = torch.nn.Sequential(*(Block(stages, i) for i, stages in enumerate(blocks)))
        torch.manual_seed(0)
        output = model(torch.asarray(X)).detach().numpy()
    return modelviz.trace(model, torch.asarray(X)), output


def jax_functions():
    import haiku as hk
    import jax
    import jax.numpy as jnp

    return SimpleNamespace(
        np=jnp,
        nn=jax.nn,
        attend=lambda q, k, v, causal, scale: jax.nn.dot_product_attention(
            q, k, v, is_causal=causal, scale=scale
        ),
        write=lambda h, index, value: h.at[index].set(value),
        gelu=jax.nn.gelu,
        softmax=jax.nn.softmax,
        log_softmax=jax.nn.log_softmax,
        cumsum=jnp.cumsum,
        flip=jnp.flip,
        roll=lambda h, axis: jnp.roll(h, 1, axis),
        sort=jnp.sort,
        cast=lambda h, dtype: h.astype(dtype),
        halves=lambda h, axis: jnp.split(h, 2, axis),
        permute=jnp.transpose,
        pad=lambda h, value: jnp.pad(h, ((0, 0), (0, 0), (1, 1)), constant_values=value),
        dropout=lambda h, rate: hk.dropout(hk.next_rng_key(), rate, h),
        convolve=lambda h, w, padding: jax.lax.conv_general_dilated(h, w, (1,), [padding]),
    )


def in_jax(blocks):
    """As `in_torch`, in Haiku."""
    import haiku as hk
    import jax

    class Block(hk.Module):
        def __call__(self, x, stages, number):
            f, weights, buffers = jax_functions(), count(), count()

            def weight(shape):
                values = weight_values(shape, number * 100 + (index := next(weights)))
                return hk.get_parameter(f"w{index}", shape, init=lambda *_: jax.numpy.array(values))

            def buffer(array):
                name = f"b{next(buffers)}"
                return hk.get_state(
                    name, array.shape, array.dtype, lambda *_: jax.numpy.array(array)
                )

            f.weight, f.buffer = weight, buffer
            return run_block(f, stages, x)

    def net(x):
        for i, stages in enumerate(blocks):
            x = Block(f"block_{i}")(x, stages, i)
        return x

    model, key, x = hk.transform_with_state(net), jax.random.key(0), jax.numpy.asarray(X)
    output, _ = model.apply(*model.init(key, x), key, x)
    return modelviz.trace(model, x), np.asarray(output)


@dataclass
class Verdict:
    differs: bool
    """Whether the outputs do."""
    reported: bool
    was_folded: bool
    """Whether the equal blocks fold into one."""
    hidden: bool
    """Whether the changed block folds with another."""
    unseen: bool
    """Whether the default figure reads as it did before."""
    report: str


def judge(build, seed):
    from modelviz.passes.equality.find_repeats import Repeats
    from modelviz.passes.pipeline import recognised, simplified

    def runs(diagram):
        """The numbers of the blocks in each fold, with and without idioms and side work."""
        simple = simplified(diagram.graph)
        for root in (simple, recognised(simple, diagram.graph)):
            repeats = Repeats(root, {})
            for part in root.walk():
                items = part.items()
                for run in repeats.runs(items):
                    blocks = [
                        i for i in items[run.start : run.stop] if getattr(i, "type", "") == "Block"
                    ]
                    if run.period == 1 and blocks:
                        yield [int(block.title.removeprefix("block_")) for block in blocks]

    made = mutation(seed)
    (old, before), (new, after) = build(made.blocks), build(made.mutant)
    difference = modelviz.diff(old, new)
    return Verdict(
        differs=not np.allclose(before, after, rtol=0, atol=1e-5, equal_nan=True),
        reported=bool(difference),
        was_folded=[len(run) for run in runs(old)] == [len(made.blocks)] * 2,
        hidden=any(made.place in run for run in runs(new)),
        unseen=labels(old) == labels(new),
        report=f"{made.what} in block {made.place}\n{difference}",
    )
