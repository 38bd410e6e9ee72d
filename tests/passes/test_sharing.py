"""Which layers are called tied or shared."""

from torch_models import graph_of, net, nn, torch

from modelviz.passes.pipeline import simplified
from modelviz.passes.regroup import depth_first


def notes(model):
    return [item.sharing for item in depth_first([simplified(graph_of(model))]) if item.sharing]


def test_a_weight_that_a_module_hands_to_its_helper_is_not_tied():
    def forward(self, x):
        return self.helper(x * self.decay.exp(), self.decay)

    helper = net(lambda self, x, decay: x + decay.exp())
    assert notes(net(forward, helper=helper, decay=nn.Parameter(torch.ones(4)))) == []


def test_a_matrix_that_two_layers_multiply_by_is_tied():
    model = net(lambda self, x: self.first(x) @ self.first.weight, first=None)
    assert notes(model) == ["tied"]


def test_a_tied_matrix_of_plain_functions_is_named():
    def model(params, ids):
        return params["wte"][ids] @ params["wte"].T

    traced = graph_of(model, {"wte": nn.Parameter(torch.zeros(9, 4))}, torch.arange(3))
    assert [step.tied_to for step in simplified(traced).all_nodes() if step.sharing] == ["wte"]
