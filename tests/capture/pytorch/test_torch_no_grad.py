"""The fact `no_grad`: where the model itself switches gradients off."""

import pytest
from torch_models import X, graph_of, net, nn, torch

import modelviz
from modelviz.ir.facts import NO_GRAD


def marked(graph):
    return [node.title for node in graph.all_nodes() if NO_GRAD in node.facts]


def teacher_and_student(switch):
    def forward(self, x):
        with switch():
            target = self.teacher(x).view(4, 3).view(3, 4) / 2
        return self.student(x) - target.clone()

    return net(forward, teacher=None, student=None)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        with torch.no_grad():
            return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


@pytest.mark.parametrize("switch", [torch.no_grad, torch.inference_mode])
def test_only_the_ops_under_the_switch_have_it(switch):
    assert sorted(marked(graph_of(teacher_and_student(switch)))) == ["div", "linear", *["view"] * 2]


def test_a_call_that_began_without_gradients_has_none():
    with torch.no_grad():
        assert marked(graph_of(teacher_and_student(torch.no_grad))) == []


def test_an_autograd_function_counts_as_the_code_around_it():
    assert marked(graph_of(net(lambda self, x: Double.apply(self.fc(x)), fc=None))) == []
    assert marked(graph_of(net(torch.no_grad()(lambda self, x: Double.apply(x))))) == ["mul"]


def test_a_backward_pass_and_an_optimizer_have_none():
    class Descent(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.sub_(weight.grad)

    model = nn.Linear(4, 4)
    optimizers = Descent(model.parameters(), {}), torch.optim.Adam(model.parameters())

    def step(x):
        Double.apply(model(x)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()

    assert marked(graph_of(step)) == []


def test_its_absence_is_no_change():
    old, new = (modelviz.trace(teacher_and_student(torch.no_grad), X) for _ in "ab")
    for node in old.graph.all_nodes():
        node.facts.pop(NO_GRAD, None)
    assert not modelviz.diff(old, new) and not modelviz.diff(new, old)
    assert marked(new.graph)
