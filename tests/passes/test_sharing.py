"""Which layers are called tied or shared."""

from drawn import words
from torch_models import graph_of, net, nn, torch

import modelviz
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


def test_layers_in_a_sequential_that_is_made_on_the_spot_keep_their_modules():
    from families import Bottleneck, draw, nn
    from torch_models import net

    def forward(self, x):
        return nn.Sequential(self.pool, self.stage)(x)

    stage = nn.Sequential(*(Bottleneck(16, 4, 1) for _ in range(3)))
    inner = net(forward, pool=nn.MaxPool2d(2), stage=stage)
    outline = draw(nn.Sequential(inner, nn.ReLU()), "f32[1,16,8,8]")._outline
    assert [block.type for block in outline.root.walk()].count("Bottleneck") == 3


def test_a_function_that_is_called_twice_on_one_weight_is_shared():
    import jax.numpy as jnp

    def embed(table, ids):
        return jnp.tanh(table[ids] * 2 + 1)

    def model(params, a, b):
        return embed(params["table"], a) + embed(params["table"], b)

    ids = modelviz.spec("i32[4]")
    outline = modelviz.trace(model, {"table": modelviz.spec("f32[9,8]")}, ids, ids)._outline
    assert [b.sharing for b in outline.given.walk() if b.type == "embed"] == ["shared"] * 2


def test_a_table_that_its_own_module_looks_up_and_multiplies_by_is_tied():
    model = net(lambda self, ids: self.mix(self.table[ids]) @ self.table.T, mix=None)
    model.table = nn.Parameter(torch.zeros(50, 4))
    assert "tied to table" in words(modelviz.trace(model, modelviz.spec("i64[2,6]")))
