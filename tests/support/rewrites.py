"""Pairs of expressions that compute the same. `x` and `y` are f32[2,8,8], and `w` is a weight."""

import numpy as np

import modelviz

BOTH = [
    ("x * 2", "2 * x"),
    ("x * 2", "x * 2.0"),
    ("x / 2", "x * 0.5"),
    ("x / 8**0.5", "x * 8**-0.5"),
    ("x - 1", "x + -1"),
    ("-x", "x * -1"),
    ("x + y", "y + x"),
    ("x * y", "np.multiply(y, x)"),
    ("x * x", "x**2"),
    ("np.square(x)", "x**2"),
    ("np.sqrt(np.abs(x))", "np.abs(x) ** 0.5"),
    ("x @ w", "np.matmul(x, w)"),
    ("x @ w", "np.einsum('btd,de->bte', x, w)"),
    ("np.einsum('bqd,bkd->bqk', x, y)", "np.einsum('aic,ajc->aij', x, y)"),
    ("x.sum()", "x.sum((0, 1, 2))"),
    ("x / 8**0.5", "x / np.sqrt(np.asarray(8.0))"),
    ("x.mT", "np.swapaxes(x, 1, 2)"),
    ("np.swapaxes(x, -1, -2)", "np.swapaxes(x, 1, 2)"),
    ("np.moveaxis(x, 1, 2)", "x.mT"),
    ("x @ w.T", "x @ w.mT"),
    ("x.reshape(2, -1)", "x.reshape(2, 64)"),
    ("x.sum(-1)", "np.sum(x, 2)"),
    ("x.mean((1, 2))", "x.mean((-1, -2))"),
    ("np.clip(x, 0, 1)", "x.clip(0.0, 1.0)"),
    ("np.concatenate([x, y], -1)", "np.concatenate((x, y), 2)"),
    ("x[:, 0]", "x[:, 0, :]"),
    ("x[..., :4]", "x[:, :, 0:4]"),
    ("x[:, -1]", "x[:, 7]"),
    ("x + w[0]", "x + w[0][None, None]"),
    ("np.maximum(x, y)", "np.maximum(y, x)"),
    ("np.where(x > 0, x, y)", "np.where(0 < x, x, y)"),
    ("np.where(x > y, x, 0.0)", "np.where(y < x, x, 0.0)"),
    (
        "np.where(np.tril(np.ones((8, 8))) > 0, x, -1e9)",
        "np.where(np.arange(8)[:, None] >= np.arange(8), x, -1e9)",
    ),
]
TORCH = [
    ("x.softmax(-1)", "F.softmax(x, dim=2)"),
    ("x.clamp(min=0)", "x.clamp_min(0)"),
    ("x.var(-1, unbiased=False)", "x.var(2, correction=0)"),
    ("x.norm(dim=-1)", "x.norm(2, 2)"),
    ("F.pad(x, (1, 1))", "F.pad(x, [1, 1, 0, 0], 'constant', 0)"),
    ("x[:, 0]", "x.select(1, 0)"),
    ("x.unfold(-1, 2, 2)", "x.unfold(2, 2, 2)"),
    ("F.conv1d(x, y[..., :3], padding=1)", "F.conv1d(x, y[..., :3], padding='same')"),
    ("x.max(-1).values", "x.amax(-1)"),
    ("x.chunk(2, -1)[0]", "x[..., :4]"),
    ("x.masked_fill(y > 0, 0)", "np.where(y > 0, 0, x)"),
    ("x.relu()", "F.relu(x)"),
    ("x.sigmoid()", "np.special.expit(x)"),
    ("x.transpose(-1, -2)", "x.transpose(-2, -1)"),
    ("x.transpose(1, 2)", "x.permute(0, 2, 1)"),
    ("x.view(2, 64)", "x.flatten(1)"),
    ("x.mT.reshape(2, 64)", "x.mT.contiguous().view(2, 64)"),
    ("x @ y", "np.bmm(x, y)"),
    ("F.linear(x, w)", "x @ w.T"),
    ("x.sin() + y", "x.sin().add_(y)"),
    ("x.chunk(2, -1)[1]", "x.split(4, 2)[1]"),
    ("F.gelu(x)", "F.gelu(x, approximate='none')"),
    ("F.leaky_relu(x)", "F.leaky_relu(x, negative_slope=0.01)"),
    ("F.layer_norm(x, (8,))", "F.layer_norm(x, [8], eps=1e-5)"),
    ("x.sin()", "F.dropout(x, 0.0).float().sin()"),
    ("x.unsqueeze(1) * 2", "x[:, None] * 2"),
    (
        "F.scaled_dot_product_attention(x, y, y)",
        "F.scaled_dot_product_attention(x, y, y, scale=8**-0.5)",
    ),
]
JAX = [
    ("F.softmax(x)", "F.softmax(x, axis=2)"),
    ("F.silu(x)", "F.swish(x)"),
    ("F.leaky_relu(x)", "F.leaky_relu(x, 0.01)"),
    ("x.clip(0)", "np.maximum(x, 0)"),
    ("np.split(x, 2, -1)[0]", "x[..., :4]"),
    ("F.sigmoid(x)", "lax.logistic(x)"),
    ("np.tanh(x)", "lax.tanh(x)"),
    ("x.transpose(0, 2, 1)", "x.mT"),
    ("x @ w", "np.dot(x, w)"),
    ("x @ w", "np.tensordot(x, w, 1)"),
    ("F.relu(x)", "np.maximum(x, 0)"),
    ("np.sin(x)", "np.sin(x.astype('float32'))"),
    ("np.sin(x)", "jax.jit(lambda x: np.sin(x))(x)"),
    ("np.sin(x)", "jax.vmap(np.sin)(x)"),
    ("np.split(x, 2, -1)[1]", "np.split(x, [4], 2)[1]"),
    ("F.gelu(x)", "F.gelu(x, approximate=True)"),
    ("np.expand_dims(x, 1) * 2", "x[:, None] * 2"),
    ("x * 3", "x * np.float32(3)"),
]


def report(framework, pair):
    """The diff of the two expressions, after a check that they agree on real numbers."""
    if framework == "torch":
        import torch

        names = {"np": torch, "F": torch.nn.functional}
    else:
        import jax

        names = {"np": jax.numpy, "F": jax.nn, "lax": jax.lax, "jax": jax}
    rng = np.random.default_rng(0)
    shapes = (8, 8), (2, 8, 8), (2, 8, 8)
    w, x, y = (names["np"].asarray(rng.normal(size=shape).astype("f")) for shape in shapes)
    models = [eval(f"lambda params, x, y: (lambda w: {text})(params)", names) for text in pair]
    np.testing.assert_allclose(*(model(w, x, y) for model in models), rtol=1e-5, atol=1e-5)
    return modelviz.diff(*(modelviz.trace(model, w, x, y) for model in models))
