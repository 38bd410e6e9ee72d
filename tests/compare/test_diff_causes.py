"""A change that no shape gives away is reported, in the user's terms."""

import json
from collections import OrderedDict
from pathlib import Path

import equinox as eqx
import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from click.testing import CliRunner
from flax import linen
from jax_checks import import_nnx

import modelviz
from modelviz import spec, trace
from modelviz.cli.main import main

X = spec("f32[2,8,8]")


def said(old, new):
    return [str(d) for change in modelviz.diff(old, new).changes for d in change.details]


def attention(causal=True, window=None):
    def net(x):
        q = x.reshape(2, 8, 2, 4)
        return jax.nn.dot_product_attention(q, q, q, is_causal=causal, local_window_size=window)

    return trace(net, X)


def test_attention_that_stops_being_causal():
    assert said(attention(), attention(False)) == ["attention is no longer causal"]
    assert said(attention(False), attention()) == ["attention is now causal"]
    assert said(attention(), attention(window=(2, 0))) == [
        "attention mask causal → causal, window 3"
    ]


def test_the_same_in_pytorch():
    attend = pytest.importorskip("torch").nn.functional.scaled_dot_product_attention
    ones = pytest.importorskip("torch").ones(2, 8, 8)
    old, new = (trace(lambda x, c=c: attend(x, x, x, is_causal=c), ones) for c in (True, False))
    assert said(old, new) == ["attention is no longer causal"]


@pytest.mark.parametrize(
    ("function", "old", "new", "expected"),
    [
        (lambda x, v: hk.dropout(hk.next_rng_key(), v, x), 0.1, 0.5, "rate 0.1 → 0.5"),
        (lambda x, v: x * jnp.cos(v ** jnp.arange(8.0)), 1e4, 5e5, "constant 10000 → 500000"),
        (lambda x, v: x * v, 2.0, 2.0002, "constant 2 → 2.0002"),
        (lambda x, v: jnp.where(x > 0, x, v), -1e9, 0.0, "constant -1000000000 → 0"),
        (lambda x, v: x + v * np.eye(8), 1, 2, "other contents of constant"),
    ],
)
def test_a_number(function, old, new, expected):
    versions = (trace(lambda x, v=v: function(x, v), X) for v in (old, new))
    assert said(*versions) == [expected]


@pytest.mark.parametrize(
    ("old", "new"), [((0.0, False), (1.0, False)), ((0.0, False), (0.0, True))]
)
def test_where_a_scan_starts_and_which_way_it_runs(old, new):
    def scanned(start, reverse):
        def net(x):
            first = jnp.full((8, 8), start)
            return jax.lax.scan(lambda h, x: (h @ x, h), first, x, reverse=reverse)

        return trace(net, X)

    assert modelviz.diff(scanned(*old), scanned(*new))


def in_linen(offset):
    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            table = self.variable("tables", "table", lambda: jnp.arange(8.0) + offset)
            return linen.Dense(8)(x) * table.value

    return Net()


def in_nnx(offset):
    nnx = import_nnx()

    class Net(nnx.Module):
        def __init__(self):
            self.table = nnx.Variable(jnp.arange(8.0) + offset)

        def __call__(self, x):
            return x * self.table[...]

    return Net


def in_equinox(offset):
    class Net(eqx.Module):
        table: jax.Array

        def __init__(self):
            self.table = jnp.arange(8) + offset

        def __call__(self, x):
            return x * self.table

    return Net


@pytest.mark.parametrize("model", [in_linen, in_nnx, in_equinox])
def test_a_fixed_buffer_counts_even_if_the_model_is_built_on_shapes(model):
    assert said(trace(model(0), X), trace(model(1), X)) == ["other contents of table"]
    if isinstance(made := model(0), type):
        assert not modelviz.diff(trace(made, X), trace(made(), X))


def test_learned_values_and_running_statistics_do_not():
    nnx = import_nnx()
    old, new = (
        nnx.Sequential(nnx.Linear(8, 8, rngs=nnx.Rngs(n)), nnx.BatchNorm(8, rngs=nnx.Rngs(n)))
        for n in (0, 1)
    )
    new(jnp.ones((2, 8)))
    for model in (old, new):
        model.eval()
    assert not modelviz.diff(trace(old, X), trace(new, X))


def optax_step(optimizer):
    params = {"encoder": {"w": jnp.ones((8, 8))}, "head": {"w": jnp.ones((8, 2))}}

    def loss(params, x):
        return (jnp.tanh(x @ params["encoder"]["w"]) @ params["head"]["w"]).sum()

    def step(params, state, x):
        updates, _ = optimizer.update(jax.grad(loss)(params, x), state, params)
        return optax.apply_updates(params, updates)

    return trace(step, params, optimizer.init(params), X)


def test_an_optax_optimizer():
    adam = optax_step(optax.adam(1e-3))
    assert said(adam, optax_step(optax.adam(1e-2))) == ["learning rate 0.001 → 0.01"]
    assert said(adam, optax_step(optax.adam(-1e-3))) == ["learning rate 0.001 → -0.001"]
    adamw = optax_step(optax.adamw(1e-3, weight_decay=0.1))
    assert said(adam, adamw) == ["optimizer Adam → AdamW", "weight decay none → 0.1"]
    assert modelviz.diff(adam, optax_step(optax.adam(1e-3, b2=0.95)))


def test_a_layer_that_optax_leaves_as_it_is():
    def step(freeze):
        mask = {"encoder": freeze, "head": False}
        return optax_step(optax.chain(optax.sgd(0.1), optax.masked(optax.set_to_zero(), mask)))

    [change] = modelviz.diff(step(False), step(True)).changes
    assert "encoder" in change.name and [*map(str, change.details)] == ["frozen"]


def torch_step(optimizer="Adam", freeze=False, **options):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    encoder = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8)).requires_grad_(not freeze)
    model = nn.Sequential(OrderedDict(encoder=encoder, head=nn.Linear(8, 2)))
    optimizer = getattr(torch.optim, optimizer)(model.parameters(), **options)

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    return trace(step, torch.ones(2, 8))


def test_a_pytorch_optimizer_and_a_frozen_module():
    adam = torch_step()
    assert said(adam, torch_step(lr=0.01)) == ["learning rate 0.001 → 0.01"]
    assert said(adam, torch_step("AdamW")) == ["optimizer Adam → AdamW", "weight decay 0 → 0.01"]
    [change] = modelviz.diff(adam, torch_step(freeze=True)).changes
    assert change.name.endswith("encoder") and [*map(str, change.details)] == ["frozen"]
    assert said(torch_step(freeze=True), adam) == ["no longer frozen"]


def test_a_buffer_without_values_is_named():
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def forward(self, x):
            return x * self.table

    model = Net()
    model.register_buffer("table", torch.ones(8, device="meta"))
    traced = trace(model, X)
    assert "values of table are unknown" in str(modelviz.diff(traced, traced))


def test_an_older_trace_gets_one_line_of_advice():
    from fixtures.functional_models import declared

    older = Path(__file__).parent.parent / "fixtures" / "functional" / "declared.json"
    diff = modelviz.diff(older, declared())
    assert not diff and str(diff).count("new baseline") == 1
    assert "baseline" not in str(modelviz.diff(declared(), declared()))


def test_a_partial_trace_is_never_called_equal(tmp_path):
    with pytest.raises(ValueError) as caught:
        trace(lambda x: jnp.sin(x) @ x.T, X)
    caught.value.diagram.save(path := tmp_path / "partial.json")
    diff = modelviz.diff(path, path)
    assert diff and not diff.changes and json.loads(diff.to_json())["partial"]
    assert all("is partial" in text for text in (str(diff), diff.to_markdown()))
    assert CliRunner().invoke(main, ["diff", str(path), str(path), "--exit-code"]).exit_code == 1
