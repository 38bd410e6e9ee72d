"""How a PyTorch model is built and run: on shapes, on values, or up to a failure."""

import subprocess
import sys
from pathlib import Path

import pytest
from graphs import calls, flows, modules
from older import needs
from torch_models import X, feeders, graph_of, net, nn, torch

import modelviz
from modelviz.capture import adapters
from modelviz.capture.request import Request
from modelviz.targets.tracing import trace_target

HUGE = 1 << 20


class Huge(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.wide = nn.Linear(4, HUGE), nn.Linear(HUGE, HUGE, device="cuda")
        self.rates = [rate.item() for rate in torch.linspace(0, 1, 3)]

    def forward(self, x):
        positions = torch.arange(x.shape[1])
        positions[2:] += 1
        assert positions.diff().max() == 2 and self.rates == [0, 0.5, 1]
        return self.wide(self.up(x))


def test_constants_have_values_while_weights_have_none():
    graph = graph_of(Huge)
    assert graph.params == HUGE * HUGE + 6 * HUGE and not graph.remark


def test_a_constant_that_an_input_is_written_into_has_no_value():
    def function(x):
        total = torch.zeros(3, 4)
        total[0] += x[0]
        return x.exp() if total.sum() > 0 else x

    graph = graph_of(function, torch.ones(3, 4))
    assert "which test_torch_runs.py:" in graph.remark
    assert "one path" in graph.remark and "exp" in [n.title for n in graph.nodes]


class Routed(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.experts = nn.ModuleList([nn.Linear(4, width), nn.Linear(4, width)])

    def forward(self, x):
        return self.experts[int(x.sum() > 0)](x)


@pytest.mark.parametrize(("sign", "path"), [(-1, "experts.0"), (1, "experts.1")])
def test_a_real_run_follows_the_given_values(sign, path):
    graph = graph_of(Routed(), sign * torch.ones(3, 4))
    assert [g.path for g in modules(graph)] == ["", path]
    assert "shows one path" in graph.remark and graph.params == 40


def test_a_real_run_from_a_class_and_a_spec():
    before = torch.get_rng_state()
    assert calls(graph_of(Routed))["Linear"] == 1
    assert torch.get_rng_state().equal(before)
    assert graph_of(lambda x: nn.functional.one_hot(x), modelviz.spec("i64[3]")).remark


def test_fake_tensors_serve_where_meta_ones_do_not():
    def forward(self, x):
        assert x.device.type == "cpu"
        return nn.Linear(4, 2)(self.fc(x))

    graph = graph_of(net(forward, fc=None))
    assert graph.params == 30 and not graph.remark
    assert [n.title for n in graph.all_nodes() if n.kind in ("op", "random")] == ["linear"] * 2


@pytest.mark.parametrize(("sign", "path"), [(-1, "experts.0"), (1, "experts.1")])
def test_a_model_too_large_for_a_real_run_may_read_its_inputs(sign, path):
    with torch.device("meta"):
        model = Routed(width=10**9)
    graph = graph_of(model, sign * torch.ones(3, 4))
    assert [g.path for g in modules(graph)] == ["", path] and "made-up values" in graph.remark


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.router = nn.Linear(4, HUGE), nn.Linear(HUGE, 3)
        self.experts = nn.ModuleList([nn.Linear(HUGE, HUGE) for _ in range(3)])

    def forward(self, x):
        scores = (x := self.up(x)) @ x.T
        x = torch.where(torch.ones_like(scores).tril().bool(), scores, -torch.inf).softmax(-1) @ x
        chosen = self.router(x).topk(2).indices
        return [expert(x[(chosen == n).any(-1)]) for n, expert in enumerate(self.experts)]


def test_made_up_values_route_each_token_as_often_as_real_ones_and_are_no_constants():
    graph, again = (graph_of(Mixture, modelviz.spec("f32[50,4]")) for _ in range(2))
    sizes = [node.output().shape[0] for node in graph.nodes if node.kind == "output"]
    assert sum(sizes) == 100 and min(sizes) > 0 and "made-up values" in graph.remark
    assert sizes == [node.output().shape[0] for node in again.nodes if node.kind == "output"]
    assert [n.facts["mask"] for n in graph.all_nodes() if "mask" in n.facts] == ["causal"]


def test_a_loop_that_waits_for_made_up_values_ends(monkeypatch):
    def settle(self, x):
        while self.fc(x).sum() > 0:
            pass

    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", "0")
    monkeypatch.setattr("modelviz.capture.torch.execution.backends._MOST_READS", 5)
    with pytest.raises(modelviz.ModelvizError, match="needs the values"):
        graph_of(net(settle, fc=None))


class ReadsWeights(nn.Module):
    def __init__(self, width=500):
        super().__init__()
        self.fc = nn.Linear(width, width)
        self.largest = self.fc.weight.max().item()

    def forward(self, x):
        return self.fc(x) if self.fc.bias[0] < 9 else x


def test_a_constructor_that_reads_its_weights_keeps_to_the_limit():
    assert graph_of(ReadsWeights, modelviz.spec("f32[1,500]")).params == 250_500
    with pytest.raises(modelviz.ModelvizError, match=r"weights at test_torch_runs.py:\d+.* 4 GB"):
        adapters.build(lambda: ReadsWeights(HUGE))


def test_sizes_that_are_tensors_allocate_no_weights():
    assert adapters.build(lambda: nn.Linear(*torch.tensor([HUGE, HUGE]))).weight.is_meta


def test_a_real_run_holds_the_weights_that_it_builds_once(monkeypatch, capsys):
    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", "1.5 MB")

    class Net(nn.Linear):
        def __init__(self):
            super().__init__(500, 500)
            self.address = self.weight.data_ptr()

        def forward(self, x):
            y = super().forward(x).detach().numpy()
            print(self.weight.data_ptr() == self.address)
            return y

    assert "real values" in graph_of(Net, modelviz.spec("f32[1,500]")).remark
    assert capsys.readouterr().out == "True\n"


def test_too_large_to_run(monkeypatch):
    with torch.device("meta"):
        model = net(lambda self, x: self.fc(x).detach().numpy(), fc=nn.Linear(4, 2 * 10**9))
    with pytest.raises(
        modelviz.ModelvizError, match=r"runs.py:\d+.* 4 GB .* 64 GB.\n.*LIMIT=129GB"
    ):
        graph_of(model)
    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", "1 MB")
    with pytest.raises(modelviz.ModelvizError, match="1 MB of memory, and this one needs more"):
        graph_of(lambda x: x.numpy().sum() * torch.ones(HUGE, HUGE))
    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", "lots")
    with pytest.raises(modelviz.ModelvizError, match="'lots' is not a size"):
        graph_of(Routed)


def failed(model, error):
    with pytest.raises(error) as caught:
        graph_of(model)
    graph = caught.value.diagram.graph
    ((holder, node),) = [(g, n) for g in graph.walk() for n in g.nodes if n.error]
    return graph, holder, node


@pytest.mark.parametrize("limit", ["1GB", "1 GiB", "0"])
def test_a_shape_mismatch_still_draws(limit, monkeypatch):
    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", limit)
    model = net(lambda self, x: self.bad(self.good(x)), good=None, bad=nn.Linear(5, 2, bias=False))
    graph, holder, node = failed(model, RuntimeError)
    assert (holder.path, node.title) == ("bad", "linear")
    assert node.settings == {"inputs": "f32[3,4], f32[2,5]"}
    assert node.error.startswith("RuntimeError: ") and node.source.startswith("test_torch_runs.py:")
    assert sorted(feeders(graph, node)) == ["bad.weight", "linear"]
    assert flows(graph, "x", "bad") and not graph.remark


def test_an_error_of_python_is_blamed_on_its_call_and_a_caught_one_on_nothing():
    def forward(self, x):
        with pytest.raises(RuntimeError):
            x.view(5)
        return self.inner(x.exp())

    graph, holder, node = failed(net(forward, inner=net(lambda self, x: {}["key"])), KeyError)
    assert (holder.path, node.title, feeders(graph, node)) == ("inner", "KeyError", ["exp"])


@needs("jax", "0")
def test_claims_only_functions_of_pytorch():
    import jax.numpy as jnp

    from modelviz.capture.adapters import pytorch

    layer = nn.Linear(4, 4)

    def claims(function, x=X):
        return pytorch.ADAPTER.traces_function(Request(function, (x,), {}, "f"))

    assert claims(lambda x: layer(x)) and claims(lambda x: torch.tanh(x)) and claims(torch.tanh)
    assert claims(lambda x: x + 1, torch.ones(1))
    assert claims(lambda x: x + 1)  # This file imports PyTorch.
    assert not claims(eval("lambda x: x + 1", {})) and not claims(lambda x: jnp.tanh(x))
    assert not claims(lambda x: jnp.asarray(torch.ones(4).numpy()) + x)
    assert adapters.build(lambda: jnp.tanh)(0.0) == 0


def test_a_factory_that_imports_torch_needs_no_weights_and_no_jax(tmp_path):
    factory = f"def fn():\n    import torch\n    return torch.nn.Linear({HUGE}, {HUGE}).cpu()"
    (tmp_path / "late.py").write_text(factory)
    script = (
        "import sys; from modelviz.targets.tracing import trace_target\n"
        f"graph = trace_target('late.py:fn', ['f32[1,{HUGE}]']).graph\n"
        "print(graph.params, 'jax' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == [str(HUGE * HUGE + HUGE), "False"]


def test_the_example():
    graph = trace_target(f"{Path(__file__).parents[3]}/examples/torch_vit.py:fn").graph
    assert graph.params == 5_717_416 and calls(graph)["Block"] == 12


def test_a_counter_that_follows_from_shapes_needs_no_real_run():
    def model(x):
        position = torch.zeros(2, dtype=torch.long)
        while position[1] < 50:
            position[1] += x.shape[0]
        return x * position.sum().item()

    graph = graph_of(model)
    assert not graph.remark and flows(graph, "x", "output")


def test_a_weight_that_is_cast_to_its_own_dtype_counts_once_on_fake_tensors():
    class Net(nn.Linear):
        def forward(self, x):
            assert not x.is_meta
            return x @ self.weight.to(x.dtype).T + self.bias

    graph = modelviz.trace(Net(4, 2), modelviz.spec("f32[3,4]")).graph
    assert (graph.params, graph.remark) == (10, "")


def test_an_error_for_want_of_memory_says_why_made_up_values_did_not_serve(monkeypatch):
    def forward(self, x, ids):
        if (ids == 7).sum() != 3:
            raise ValueError("The text has no three image tokens.")
        return self.layer(x)

    monkeypatch.setenv("MODELVIZ_MEMORY_LIMIT", "0")
    specs = map(modelviz.spec, ("f32[2,8]", "i64[5]"))
    with pytest.raises(modelviz.ModelvizError, match="made-up values it fails: The text has no"):
        modelviz.trace(net(forward, layer=nn.Linear(8, 8)), *specs)
