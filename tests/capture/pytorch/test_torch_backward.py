"""The backward pass: its subgraphs, and the edges of gradients and of saved tensors."""

from functools import partial
from pathlib import Path

import pytest
from graphs import flows
from torch_models import X, graph_of, net, nn, node, torch
from truth import untruths

import modelviz
from modelviz.ir.facts import results_of
from modelviz.ir.measure import flops_of

steps = pytest.importorskip("fixtures.torch_steps")
checkpoint = steps.checkpoint
ONE_OP = Path(steps.__file__).with_name("torch_one_op")


def stepped(model, spec=X):
    return graph_of(lambda x: model(x).sum().backward(), spec)


def passes(graph):
    return [part for part in graph.walk() if (part.kind, part.type) == ("transform", "backward")]


def part_of(graph, path):
    (found,) = (part for part in graph.walk() if part.path == path)
    return found


def ops(part):
    return [n.title for n in part.nodes if n.kind in ("op", "random") and n.title != "t"]


def sources(graph, target):
    nodes = {n.id: n for n in graph.all_nodes()}
    edges = sorted((e for e in graph.all_edges() if e.target == target.id), key=lambda e: e.operand)
    return [(nodes[edge.source].title, edge.port) for edge in edges]


def test_each_call_has_a_twin_in_reverse_order():
    graph = stepped(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2, bias=False)))
    [backward] = passes(graph)
    twins = list(backward.walk())[2:]
    assert [(g.path, g.kind, g.type, flops_of(g).known) for g in twins] == [
        ("model.2", "function", "Linear", 2 * 96),
        ("model.1", "function", "Tanh", 0),
        ("model.0", "function", "Linear", 192),
    ]
    tanh = node(graph, "tanh_backward")
    assert (tanh.call, tanh.outputs) == ("tanh", ("f32[3,8]",))
    assert sources(graph, tanh) == [("mm", 0), ("tanh", 0)]
    assert sources(graph, node(graph, "seed_gradient")) == [("sum", 0)]
    assert graph.params == 56 and not graph.remark


def test_a_kernel_has_the_line_of_its_forward_op():
    def step(x):
        y = x.requires_grad_().sin()
        y.sum().backward()

    graph = graph_of(step)
    assert node(graph, "cos").source == node(graph, "sin").source
    assert node(graph, "seed_gradient").source != node(graph, "sin").source


def test_what_an_op_saves_unseen_is_a_further_output():
    graph = stepped(nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)))
    norm = node(graph, "layer_norm")
    assert (norm.outputs[1:], results_of(norm)) == (("f32[3,1]",) * 2, ("f32[3,4]",))
    read = sources(graph, node(graph, "native_layer_norm_backward"))
    assert read[1:4] == [("linear", 0), ("layer_norm", 1), ("layer_norm", 2)]
    assert len(node(graph_of(nn.LayerNorm(4)), "layer_norm").outputs) == 1


@pytest.mark.parametrize("run", [lambda f, x: f(x), partial(checkpoint, use_reentrant=False)])
def test_a_saved_result_comes_from_the_op_that_wrote_it(run):
    graph = stepped(net(lambda self, x: run(lambda x: self.fc(x).relu_(), x), fc=None))
    assert sources(graph, node(graph, "threshold_backward"))[1:] == [("relu", 0)]


def test_a_shared_weight_has_a_twin_for_each_call_and_the_sum_of_both():
    layer = nn.Linear(4, 4, bias=False)

    def step(x):
        layer(layer(x)).sum().backward()
        return layer.weight.grad

    graph = graph_of(step)
    [backward] = passes(graph)
    assert [ops(twin) for twin in backward.subgraphs] == [["mm", "mm"], ["mm", "add"]]
    assert sources(graph, node(graph, "output")) == [("add", 0)] and graph.params == 16


def test_a_second_pass_adds_to_the_gradients_of_the_first():
    layer = nn.Linear(4, 4, bias=False)

    def step(x):
        y = layer(x)
        y.sum().backward(retain_graph=True)
        y.mean().backward()
        return layer.weight.grad

    graph = graph_of(step)
    first, second = passes(graph)
    assert [ops(part.subgraphs[0]) for part in (first, second)] == [["mm"], ["mm", "add"]]
    read = {edge.source for edge in graph.all_edges() if edge.target == node(graph, "add").id}
    assert all(read & {n.id for n in part.all_nodes()} for part in (first, second))


def test_the_gradient_leaves_a_reentrant_checkpoint_under_autocast():
    def forward(self, x):
        with torch.autocast("cpu"):
            return checkpoint(self.a, self.first(x), use_reentrant=True)

    [backward] = passes(stepped(net(forward, first=None, a=None)))
    assert "mm" in ops(part_of(backward, "model.first"))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_runs_again_within_the_twins(reentrant):
    def forward(self, x):
        def inner(x):
            return self.b(self.a(x + torch.arange(4)).sin()).softmax(-1)

        return checkpoint(inner, self.first(x), use_reentrant=reentrant)

    graph = stepped(net(forward, first=None, a=None, b=None))
    [backward] = passes(graph)
    assert [g.path for g in backward.walk()][2:] == ["model.a", "model.b", "model.first"]
    assert ops(part_of(backward, "model.a"))[:3] == ["linear", "mm", "mm"]
    assert {"sin", "softmax", "cos"} <= set(ops(part_of(backward, "model")))
    assert flops_of(backward).known == 96 * (2 + 2 * 2 + 1)
    inside = {n.id for n in backward.all_nodes()}
    assert all(e.source in inside for e in graph.all_edges() if e.target == node(graph, "cos").id)
    assert not any(n.kind == "const" for n in graph.all_nodes()) and not graph.remark


def scaled_rule(scale):
    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x.exp())
            return x.round()

        @staticmethod
        def backward(context, gradient):
            return torch.maximum(gradient * scale, *context.saved_tensors)

    return nn.Sequential(nn.Linear(4, 4), net(lambda self, x: Rule.apply(x)))


def test_a_custom_rule_shows_as_it_is_written():
    graph = stepped(scaled_rule(2))
    assert ops(part_of(passes(graph)[0], "model.1")) == ["mul", "maximum"]
    assert sources(graph, node(graph, "maximum")) == [("mul", 0), ("exp", 0)]


def test_another_custom_rule_is_a_change():
    def traced(model):
        return modelviz.trace(lambda x: model(x).sum().backward(), X)

    assert not modelviz.diff(traced(scaled_rule(2)), traced(scaled_rule(2)))
    assert "2 → 3" in str(modelviz.diff(traced(scaled_rule(2)), traced(scaled_rule(3))))


def test_a_failure_in_a_custom_rule_leaves_no_mode_behind():
    class Broken(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x + 1)
        backward = staticmethod(lambda context, gradient: gradient @ gradient)

    with pytest.raises(Exception, match="cannot be multiplied"):
        stepped(net(lambda self, x: Broken.apply(self.fc(x)), fc=None))
    assert not torch.overrides.has_torch_function((torch.ones(1),))


def test_a_gradient_of_a_gradient_has_two_passes():
    graph = graph_of(torch.func.grad(lambda x: torch.func.grad(lambda x: x.sin().sum())(x).sum()))
    first, second = passes(graph)
    assert "cos" in ops(first) and "sin" in ops(second) and not second.subgraphs
    assert flows(graph, "x", "output")


MODELS = {
    "recurrent": lambda: net(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(4, 4)),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8),
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 2, 1), nn.BatchNorm1d(2), nn.MaxPool1d(2)
    ),
    "indexing": lambda: net(lambda self, x: self.fc(x)[[0, 2], 1:].sort().values, fc=None),
    "writes": lambda: net(lambda self, x: self.fc(x)[1:].mul_(x[:2]).exp_(), fc=None),
    "values": lambda: net(lambda self, x: self.fc(x)[x > 0.5].sqrt(), fc=None),
    "autocast": lambda: net(torch.autocast("cpu")(lambda self, x: self.fc(x)), fc=None),
    "vmap": lambda: net(lambda self, x: torch.vmap(self.fc)(x).tanh(), fc=None),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_module_keeps_its_own_gradients():
    model = torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.GELU()))
    weight, bias = model.parameters()
    weight.grad = before = torch.ones(4, 4)

    def step(x):
        model(x).sum().backward()
        return bias.grad

    assert flows(graph_of(step), "backward", "output")
    assert weight.grad is before and before.sum() == 16 and bias.grad is None


@pytest.mark.parametrize("name", MODELS)
def test_every_tensor_that_a_kernel_reads_has_a_source(name):
    model = MODELS[name]()

    def step(x):
        model(x).sum().backward()
        return [weight.grad for weight in model.parameters()]

    diagram = modelviz.trace(step, X)
    graph, [backward] = diagram.graph, passes(diagram.graph)
    assert not any(n.kind == "const" for n in backward.all_nodes()) and "sight" not in graph.remark
    outputs = [n for n in graph.nodes if n.kind == "output"]
    assert [n.output().shape for n in outputs] == [tuple(p.shape) for p in model.parameters()]
    assert all(flows(graph, "backward", n.title) for n in outputs)
    assert not list(untruths(diagram.view(expand="backward")))
    assert all(weight.grad is None for weight in model.parameters())


def test_the_summary_has_a_row_for_each_module_of_the_pass():
    text = str(steps.classifier().summary())
    assert "model.0" in text.partition("backward")[2].partition("update")[0]


@pytest.mark.parametrize("step", steps.STEPS)
def test_a_trace_with_one_op_for_the_pass_still_serves(step):
    saved, fresh = modelviz.load(ONE_OP / f"{step.__name__}.json"), step()
    assert passes(fresh.graph) and not passes(saved.graph)
    assert not modelviz.diff(saved, fresh) and not modelviz.diff(fresh, saved)
    assert flops_of(saved.graph) == flops_of(fresh.graph)
    assert saved.to_bytes("svg") and "Total" in str(saved.summary())


def test_a_change_shows_against_a_trace_with_one_op():
    saved = ONE_OP / "classifier.json"
    assert "learning rate 0.1 → 0.2" in str(modelviz.diff(saved, steps.classifier(rate=0.2)))
    assert "nll_loss" in str(modelviz.diff(saved, steps.classifier(nn.functional.nll_loss)))


def test_other_kernels_in_another_release_are_no_change():
    old, new = steps.classifier(), steps.classifier()
    node(new.graph, "threshold_backward").facts = {"threshold": "1"}
    assert modelviz.diff(old, new)
    new.graph.made_with = "torch 9.0.0"
    assert not modelviz.diff(old, new) and "not compared" in str(modelviz.diff(old, new))
