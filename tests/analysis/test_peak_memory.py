import importlib.util
import json
from dataclasses import replace
from pathlib import Path

import haiku as hk
import jax
import jax.numpy as jnp
import optax
import pytest
from drawn import words

import modelviz
from modelviz.analysis.peak_memory import peak_memory

_spec = importlib.util.spec_from_file_location(
    "benchmark", Path(__file__).parents[2] / "benchmarks/peak_memory.py"
)
benchmark = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(benchmark)

X = modelviz.spec("f32[100,100]")
ONE = 40_000
"""The bytes of X."""


def arrays(model, *args):
    """The peak, in arrays as large as X."""
    return round(peak_memory(modelviz.trace(model, *(args or [X])).graph).peak / ONE, 1)


def chain(x, length):
    for _ in range(length):
        x = x @ x
    return x


def test_an_array_is_freed_after_its_last_use():
    assert arrays(lambda x: chain(x, 9)) == arrays(lambda x: chain(x, 3)) == 3


def test_xla_fuses_elementwise_ops_and_drops_what_is_not_needed():
    assert arrays(lambda x: (chain(x, 2), jnp.tanh(x * 2 + 1).reshape(-1))[1]) == 2


def test_a_scan_holds_one_round_and_all_that_it_stacks():
    def scanned(x, length, stacks):
        turn = lambda h, _: (h @ h, h @ x if stacks else None)  # noqa: E731
        return jax.lax.scan(turn, x, length=length)

    short, long = (arrays(lambda x, n=n: scanned(x, n, False)) for n in (5, 50))
    assert short == long < 5
    assert 51 <= arrays(lambda x: scanned(x, 50, True)) <= 55


def test_only_one_branch_of_a_cond_runs():
    def switch(x, count):
        branches = [lambda x, i=i: chain(x + i, 2) for i in range(count)]
        return jax.lax.switch(x[0, 0].astype(int), branches, x)

    assert arrays(lambda x: switch(x, 2)) == arrays(lambda x: switch(x, 6))


def test_a_train_step_has_its_parts():
    adam, params = optax.adam(0.1), {"w1": jnp.ones((100, 100)), "w2": jnp.ones((100, 100))}

    def step(params, state, x):
        grads = jax.grad(lambda p: (x @ p["w1"] @ p["w2"]).sum())(params)
        updates, state = adam.update(grads, state)
        return optax.apply_updates(params, updates), state

    diagram = modelviz.trace(step, params, adam.init(params), X)
    memory = json.loads(diagram.summary().to_json())["memory"]
    names = "weights", "inputs", "optimizer_state", "gradients", "activations"
    assert [memory[name] // ONE for name in names] == [2, 1, 4, 2, 1]
    assert memory["peak"] == diagram.summary().total["peak_bytes"]
    assert "for training; weights 80 kB" in diagram.summary().to_text(200)
    assert "peak memory about" in words(diagram.view(color_by="memory"))
    assert "peak" not in words(diagram)


def test_a_donated_argument_holds_a_result_and_is_no_change():
    def halve(params):
        return {name: weight / 2 for name, weight in params.items()}

    plain, giving = (jax.jit(halve, donate_argnums=given) for given in ((), 0))
    params = {"w1": X, "w2": X}
    assert (arrays(plain, params), arrays(giving, params)) == (4, 2)
    assert not modelviz.diff(*(modelviz.trace(f, params) for f in (plain, giving))).changes


@pytest.mark.parametrize("is_training", [False, True])
def test_jax_is_near_the_analysis_of_xla(is_training):
    def net(x):
        return hk.nets.MLP([256, 256, 64], activation=jax.nn.gelu)(x)

    guess, truth = benchmark.jax_case(net, jax.ShapeDtypeStruct((2048, 64), "float32"), is_training)
    assert guess == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize("is_training", [False, True])
def test_pytorch_is_near_a_measured_peak(is_training):
    from torch_models import nn, torch

    def make():
        layers = (nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU()) for _ in range(8))
        return nn.Sequential(*layers), torch.zeros(1024, 64)

    guess, truth = benchmark.torch_case(make, is_training)
    assert guess == pytest.approx(truth, rel=0.1)


def test_pytorch_views_and_writes_take_no_memory():
    from torch_models import net

    def written(self, x):
        (y := x.exp())[0] = 1
        return y

    assert arrays(net(lambda self, x: x.view(-1).reshape(50, 200).T[1:].float().detach())) == 1
    assert arrays(net(lambda self, x: x.T.reshape(-1))) == 2
    assert arrays(net(written)) == 2


def test_a_gradient_that_a_kernel_makes_for_nothing_is_not_kept():
    from torch_models import nn, torch

    layer = nn.Linear(8, 8, bias=False)

    def step(x):
        nn.functional.scaled_dot_product_attention(
            layer(x), x[:, :, 1:], x[:, :, 1:]
        ).sum().backward()

    assert peak_memory(modelviz.trace(step, torch.ones(1, 2, 9, 8)).graph).gradients == 4 * 64


def test_a_trace_that_does_not_tell_has_no_peak():
    from torch_models import nn, torch

    from modelviz.compare.one_op_backward import close_backward_passes

    layer = nn.Linear(100, 100)
    graph = modelviz.trace(lambda x: layer(x).sum().backward(), torch.ones(2, 100)).graph
    assert peak_memory(graph).gradients == 4 * 10_100
    assert peak_memory(replace(graph, made_with="")) is None
    graph.edges = list(graph.all_edges())
    for part in list(graph.walk())[1:]:
        part.edges = []
    close_backward_passes(graph)
    summary = modelviz.Diagram(graph).summary()
    assert summary.total["peak_bytes"] is None and "Peak" not in summary.to_text()
