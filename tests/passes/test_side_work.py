"""What a figure leaves out, and what it lifts out of a block."""

from dataclasses import replace

from drawn import exact_folds
from outlines import assert_true_to
from torch_models import net, nn, torch
from twins import TOKENS, in_both, in_torch

import modelviz
from modelviz.ir.graph import Node
from modelviz.passes.matching.passive import main_op
from modelviz.passes.records import as_step


def test_reshapes_and_index_arithmetic_are_no_boxes():
    def formula(f, x, lengths):
        is_kept = f.arange(6)[None, :, None] < lengths[:, None, None] + 1
        return f.linear(f.where(is_kept, x, 0.0).swapaxes(0, 1).reshape(6, 16), 3)

    assert in_both(formula, TOKENS, "i64[2]") == ["where", "Linear, 3"]


def test_integer_arithmetic_that_is_the_result_stays():
    assert in_both(lambda f, x: f.argmax(x, -1) + 1) == ["argmax", "add"]


def test_a_function_that_only_reshapes_keeps_its_box():
    assert in_both(lambda f, x: x.reshape(12, 8)) == ["reshape"]


def test_a_division_by_one_is_no_box():
    assert in_both(lambda f, x: f.tanh(x) / 1.0) == ["Tanh"]
    assert in_both(lambda f, x: 1.0 / f.tanh(x)) == ["Tanh", "div"]


def stack_with_a_bias(make_bias):
    def block(self, x, bias):
        bias = make_bias(self, x) if bias is None else bias
        return self.mix(x) * bias, bias

    def forward(self, x):
        bias = None
        for layer in self.layers:
            x, bias = layer(x, bias)
        return x

    layers = nn.ModuleList(net(block, mix=None) for _ in range(3))
    layers[0].table = nn.Embedding(3, 4)
    outline = assert_true_to(
        modelviz.trace(net(forward, layers=layers), modelviz.spec("f32[3,4]")).graph
    )
    return [item.idiom.name if item.idiom else item.title for item in outline.subgraphs[0].items()]


def test_what_the_first_block_computes_for_all_is_lifted_out_of_it():
    found = stack_with_a_bias(lambda self, x: self.table(torch.arange(3)))
    assert found == ["position embedding", "layers.0", "layers.1", "layers.2"]


def test_what_depends_on_the_input_stays_in_its_block():
    assert len(stack_with_a_bias(lambda self, x: self.table(x.argmax(-1)))) == 3


def test_the_tokens_that_a_decoder_has_chosen_are_data():
    def formula(f, ids):
        table = f.weight(9, 4)
        for _ in range(3):
            ids = f.concatenate([ids, f.argmax(f.tanh(table[ids]).sum(0), -1)[None]])
        return table[ids]

    assert in_both(formula, "i64[2]").count("concat") == 2


def test_what_is_made_of_a_weight_and_never_read_is_no_box():
    assert in_torch(lambda f, x: (f.exp(f.weight(3)), f.linear(x, 4))[1]) == ["Linear, 4"]


def test_cutting_an_array_and_joining_it_again_is_no_box():
    def formula(f, x, order=1):
        y = f.tanh(x)
        return f.exp(f.concatenate([y[:, :2], y[:, 2:]][::order], 1))

    assert in_both(formula) == ["Tanh", "exp"]
    assert in_both(lambda f, x: formula(f, x, -1)) == ["Tanh", "concat", "exp"]


def test_the_join_that_only_the_first_block_needs_is_lifted_out_of_it():
    def block(self, x, y):
        both = self.mix(torch.cat([x, y]))
        return both[:3], both[3:]

    def forward(self, x, y):
        for layer in self.layers:
            x, y = layer(x, y)
        return x, y

    model = net(forward, layers=nn.ModuleList(net(block, mix=None) for _ in range(3)))
    diagram = modelviz.trace(model, *[modelviz.spec("f32[3,4]")] * 2)
    outline = assert_true_to(diagram.graph)
    assert exact_folds(diagram) == [3]
    assert [item.title for item in outline.subgraphs[0].items()][:2] == ["concat", "layers.0"]


def test_a_join_of_one_array_keeps_its_box_if_its_expression_computes():
    joined = Node("join", "concatenate", outputs=(modelviz.spec("f32[3]"),))
    step = replace(as_step(joined), title="concat")
    assert main_op(step, [joined]) == "concat"
    assert main_op(step, [joined, replace(joined, title="tanh")]) == "tanh"


def test_zeros_get_a_box_where_they_are_the_input_of_a_residual_block():
    def formula(f, x, residual=1):
        state = f.zeros((2, 6, 8))
        return f.linear(state, 8) * x + (state if residual else x)

    assert in_both(formula)[0] == "zeros"
    assert "zeros" not in in_both(lambda f, x: formula(f, x, 0))


def test_a_module_that_only_hands_on_keeps_no_blocks_apart():
    def block(self, x):
        return x + self.skip(self.mix(x))

    skips = [nn.Identity(), *(net(lambda self, x: x) for _ in range(2))]
    model = nn.Sequential(*(net(block, mix=None, skip=skip) for skip in skips))
    assert exact_folds(modelviz.trace(model, modelviz.spec("f32[3,4]"))) == [3]


def folds_of(*formulas):
    blocks = (net(lambda self, x, f=formula: f(self.mix(x), x), mix=None) for formula in formulas)
    return exact_folds(modelviz.trace(nn.Sequential(*blocks), modelviz.spec("f32[4,4]")))


def test_which_factor_a_dropped_step_acts_on_keeps_blocks_apart():
    assert folds_of(*[lambda h, x: h.mT * x] * 3, lambda h, x: h * x.mT) == [3]


def test_a_comparison_with_the_input_is_data_in_the_first_block_too():
    assert folds_of(*[lambda h, x: x + (h > x).float()] * 4) == [4]


def test_a_helper_module_without_weights_of_its_own_gives_way():
    def modules(call):
        mixer = net(call, weight=nn.Parameter(torch.ones(4, 4)), mix=None)
        traced = modelviz.trace(nn.Sequential(mixer), modelviz.spec("f32[3,4]")).graph
        return [block.kind for block in assert_true_to(traced).walk()].count("module")

    helper = net(lambda self, x, weight: x @ weight)
    assert modules(lambda self, x: helper(x, self.weight).tanh()) == 2
    assert modules(lambda self, x: self.mix(x).tanh()) == 3
