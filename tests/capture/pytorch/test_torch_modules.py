"""PyTorch modules: their boxes, names and parameters, and that tracing leaves them as they were."""

import copy
import dataclasses
import random

import numpy as np
import pytest
from graphs import calls, flows, modules, titles
from torch_models import X, feeders, graph_of, net, nn, node, torch

import modelviz


def test_paths_titles_and_specs():
    model = net(
        lambda self, x: self.layers[0](x), layers=nn.ModuleList([nn.Sequential(nn.Linear(4, 2))])
    )
    found = [(g.title, g.path, g.type, g.inputs, g.outputs) for g in modules(graph_of(model))]
    assert found == [
        ("Net", "", "Net", {"x": "f32[3,4]"}, ("f32[3,2]",)),
        ("layers.0", "layers.0", "Sequential", {"input": "f32[3,4]"}, ("f32[3,2]",)),
        ("layers.0.0", "layers.0.0", "Linear", {"input": "f32[3,4]"}, ("f32[3,2]",)),
    ]


def test_tied_weights_have_one_name_and_unused_ones_count():
    model = net(lambda self, x: self.second(self.first(x)), first=None, second=None, spare=None)
    model.second.weight = model.first.weight
    graph = graph_of(model)
    assert graph.params == 44
    assert titles(graph, "param") == [
        *("spare.weight", "spare.bias", "first.weight", "first.bias", "first.weight"),
        "second.bias",
    ]


def test_buffers_and_constants():
    model = net(
        lambda self, x: self.norm(x) * self.scale, norm=nn.BatchNorm1d(4), scale=torch.ones(4)
    )
    graph = graph_of(model)
    assert titles(graph, "state") == ["norm.running_mean", "norm.running_var"]
    assert titles(graph, "const") == ["scale"]
    assert titles(graph) == ["mul", "batch_norm"]


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Linear(4, 2), nn.Linear(2, 4)

    def encode(self, x):
        return self._squash(self.down(x))

    def _squash(self, x):
        return x.tanh()

    def forward(self, x):
        return self.up(self.encode(x))


def test_methods_other_than_forward():
    coder = Coder()

    def boxes(model):
        return [(g.title, g.kind) for g in graph_of(model).walk()][1:]

    assert boxes(coder.encode) == [("Coder.encode", "module"), ("down", "module")]
    assert boxes(coder.forward) == boxes(coder)
    assert boxes(coder)[1] == ("encode", "function")
    assert boxes(net(lambda self, x: self.inner.encode(x), inner=coder))[1] == (
        "inner.encode",
        "module",
    )


def test_modules_that_are_not_registered():
    def forward(self, x):
        return nn.Linear(4, 2)(nn.ReLU()(self.hidden[0](x)))

    graph = graph_of(net(forward, hidden=[nn.Linear(4, 4)]))
    assert [g.path for g in modules(graph)] == ["", "hidden.0", "relu", "linear"]
    assert titles(graph, "param") == [
        "hidden.0.weight",
        "hidden.0.bias",
        "linear.weight",
        "linear.bias",
    ]
    assert titles(graph) == ["linear", "relu", "linear"] and not titles(graph, "random")


def test_a_function_names_modules_after_its_variables():
    coder, idle, shift = Coder(), nn.Linear(9, 9), nn.Parameter(torch.ones(4))
    graph = graph_of(lambda x: idle(x) if x is None else coder(x) + shift)
    assert [g.path for g in modules(graph)] == ["coder", "coder.down", "coder.up"]
    assert graph.params == 26 and "shift" in titles(graph, "param")


def test_compiled_modules_draw_as_the_original():
    def paths(model):
        return [g.path for g in modules(graph_of(model))], titles(graph_of(model), "param")

    plain = nn.Sequential(Coder(), Coder())
    partly = copy.deepcopy(plain)
    partly[0] = torch.compile(partly[0])
    partly[1].compile()
    assert paths(torch.compile(plain)) == paths(partly) == paths(plain)


def test_the_fused_transformer_layer_shows_its_children():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    with torch.no_grad():
        graph = graph_of(layer, torch.ones(2, 3, 4))
    assert calls(graph)["LayerNorm"] == 2 and calls(graph)["MultiheadAttention"] == 1


@dataclasses.dataclass
class Pair:
    left: object
    right: object


def test_containers_in_and_out():
    def forward(self, batch, extra, scale=1):
        return {"pair": Pair(batch["pair"].left * scale, [extra[1].exp()]), "count": 3}

    graph = graph_of(net(forward), {"pair": Pair(X, X)}, [X, torch.ones(2)], scale=2)
    assert titles(graph, "input") == ["batch.pair.left", "batch.pair.right", "extra.0", "extra.1"]
    assert titles(graph, "output") == ["pair.left", "pair.right.0"]
    assert flows(graph, "extra.1", "pair.right.0") and not flows(graph, "extra.1", "pair.left")


def test_a_distribution_as_output():
    graph = graph_of(lambda x: torch.distributions.Normal(x, x.exp()))
    assert titles(graph, "output") == ["loc", "scale"]


@pytest.mark.parametrize("needs_values", [False, True])
def test_what_is_registered_during_the_run(needs_values):
    def forward(self, x):
        if needs_values:
            x.sum().item()
        self.late = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.randn(4))
        self.register_buffer("mask", torch.ones(4).cumsum(0))
        return self.norm(self.lazy(self.late(x) * self.gain * self.mask))

    model = net(forward, lazy=nn.LazyLinear(2), norm=nn.LazyBatchNorm1d())
    graph = graph_of(model)
    assert graph.params == 20 + 4 + 10 + 4
    assert {"gain", "late.weight", "lazy.weight", "norm.bias"} < set(titles(graph, "param"))
    assert titles(graph, "state") == ["mask", "norm.running_mean", "norm.running_var"]
    ops = sorted(title for title in titles(graph) if title not in ("sum", "item"))
    assert ops == ["batch_norm", "linear", "linear", "mul", "mul"]
    assert calls(graph) == {"Net": 1, "Linear": 2, "BatchNorm1d": 1}
    assert model.lazy.has_uninitialized_params() and not hasattr(model, "late")
    assert model(torch.ones(3, 4)).shape == (3, 2)


def test_hooks_fire_and_their_ops_are_drawn():
    model, seen = nn.Sequential(nn.Linear(4, 2)), []
    model[0].register_forward_pre_hook(lambda module, args: seen.append(args[0].shape))
    model[0].register_forward_hook(lambda module, args, result: result.exp())
    graph = graph_of(model)
    assert seen == [(3, 4)]
    assert titles(modules(graph)[1]) == ["linear", "exp"]


def test_parametrized_weights():
    graph = graph_of(nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)))
    assert graph.params == 12 and "weight_norm" in feeders(graph, node(graph, "linear"))


def test_nothing_is_tested_for_truth_or_equality():
    class Touchy(nn.Linear):
        __hash__ = nn.Linear.__hash__

        def __bool__(self):
            raise AssertionError

        __len__ = __eq__ = __bool__

    assert graph_of(nn.Sequential(Touchy(4, 2), nn.Sequential())).params == 10
    assert graph_of(Touchy(4, 2)).params == 10


@pytest.mark.parametrize("ending", ["shapes", "values", "error"])
def test_everything_is_as_it_was(ending):
    def forward(self, x):
        x.mul_(random.random() + np.random.rand())
        self.steps += 1
        self.norm.running_mean += 1
        self.fc.weight.data.clamp_(0, 0.1)
        self.last = self.drop(self.norm(self.fc(x))) + torch.rand(4, generator=generator)
        self.history.append(self.last)
        self.last.sum().backward()
        self.eval().double()
        if ending != "shapes" and self.last.sum().item() != 1 and ending == "error":
            raise KeyError("late")
        return self.last

    def state():
        tensors = [*model.state_dict().values(), x, torch.get_rng_state(), generator.get_state()]
        return (
            [(t.dtype, t.tolist()) for t in tensors],
            [(id(p), p.grad) for p in model.parameters()],
            [(m.training, list(vars(m)), len(m._forward_hooks)) for m in model.modules()],
            (model.steps, len(model.history), random.getstate(), np.random.get_state()[1:3][1]),
            (dict(vars(nn.Module)), torch.ones(1).device, torch.is_grad_enabled()),
        )

    generator, x = torch.Generator(), torch.ones(3, 4)
    model = net(
        forward, fc=None, norm=nn.BatchNorm1d(4), drop=nn.Dropout().eval(), steps=0, history=[]
    )
    before = state()
    if ending == "error":
        with pytest.raises(KeyError):
            graph_of(model, x)
    else:
        assert bool(graph_of(model, x).remark) == (ending == "values")
    assert state() == before


def test_a_training_step_leaves_the_optimizer_alone():
    model = nn.Linear(4, 2)
    optimizer, weight = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), model.weight.clone()

    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        return model.weight

    assert flows(graph_of(step), "x", "output")
    assert not optimizer.state and model.weight.grad is None and model.weight.equal(weight)


def test_a_group_is_a_box():
    @modelviz.group
    def swish(x):
        return x * x.sigmoid()

    model = net(lambda self, x: nn.functional.gelu(swish(self.fc(x))), fc=None)
    with modelviz.group(nn.functional, "gelu"):
        graph = graph_of(model)
    boxes = {g.title: titles(g) for g in graph.walk() if g.kind == "function"}
    assert boxes == {"swish": ["sigmoid", "mul"], "gelu": ["gelu"]}
    assert flows(graph, "swish", "gelu")


def test_modules_nested_200_deep():
    model = nn.Linear(4, 4)
    for _ in range(200):
        model = nn.Sequential(model)
    assert calls(graph_of(model)) == {"Sequential": 200, "Linear": 1}


def test_packed_sequences():
    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0])[0]

    graph = graph_of(net(forward, lstm=nn.LSTM(4, 4)), torch.ones(5, 2, 4), torch.tensor([3, 5]))
    assert flows(graph, "lengths", "lstm") and flows(graph, "lstm", "output")
    assert not graph.remark


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_packed_sequences_are_at_full_length(layer, is_sorted):
    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), True, is_sorted)
        padded, lengths = nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], True)
        (padded.sum(1) / lengths[:, None]).sum().backward()
        return padded

    model = net(forward, rnn=layer(4, 3, bidirectional=True))
    graph = graph_of(model, modelviz.spec("f32[2,5,4]"), modelviz.spec("i64[2]"))
    shapes = {n.title: n.outputs[0] for n in graph.all_nodes() if n.outputs}
    assert (shapes["pack_padded_sequence"], shapes["output"]) == ("f32[10,4]", "f32[2,5,6]")
    assert not graph.remark


def test_packed_sequences_keep_lengths_that_the_code_states():
    graph = graph_of(lambda x: nn.utils.rnn.pack_sequence([x, x[:1]]).data)
    assert graph.nodes[-1].outputs == ("f32[4,4]",) and not graph.remark


def test_a_branch_on_unpacked_lengths_shows_one_path():
    def function(x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
        padded, lengths = nn.utils.rnn.pad_packed_sequence(packed)
        return padded.exp() if lengths[0] > 2 else padded

    assert "one path" in graph_of(function, X, modelviz.spec("i64[4]")).remark


@pytest.mark.parametrize("needs_values", [False, True])
def test_batch_norm_trains_on_a_batch_of_one(needs_values):
    def forward(self, x):
        y = self.drop(self.norm(self.linear(x)))
        y.sum().backward()
        return y.exp() if needs_values and x.sum() > 0 else y

    def ops(batch):
        model = net(forward, linear=None, norm=nn.BatchNorm1d(4), drop=nn.Dropout())
        graph = graph_of(model, modelviz.spec(f"f32[{batch},4]"))
        assert bool(graph.remark) == needs_values
        assert "norm.running_mean" in feeders(graph, node(graph, "batch_norm"))
        return [(n.title, n.kind) for n in graph.all_nodes() if n.kind != "state"]

    assert ops(1) == ops(2)
    with pytest.raises(RuntimeError, match="takes 3 channels, not 4"):
        graph_of(nn.BatchNorm1d(3), modelviz.spec("f32[1,4]"))


def test_parameters_given_as_an_argument_count_once():
    layer = nn.Linear(4, 4)
    graph = graph_of(
        lambda params, x: torch.func.functional_call(layer, params, (x,)), layer.state_dict(), X
    )
    assert titles(graph, "param") == ["params.weight", "params.bias"] and graph.params == 20


def test_a_parameter_that_is_initialized_in_the_run_stays_one():
    graph = graph_of(lambda x: x * nn.init.normal_(nn.Parameter(torch.empty(4))))
    assert graph.params == 4 and not titles(graph, "random")
