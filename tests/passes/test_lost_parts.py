"""A cut is shown if a part of the array goes nowhere."""

from drawn import exact_folds, folds
from outlines import read
from torch_models import net, nn, torch
from twins import in_both

import modelviz


def halves(f, x):
    return f.split(f.linear(x, 4), 2)


def test_a_half_that_is_left_behind():
    assert in_both(lambda f, x: f.tanh(halves(f, x)[1]))[1] == "slice, 2 of 2"


def test_halves_that_both_go_on_are_wiring():
    assert in_both(lambda f, x: f.subtract(*halves(f, x))) == ["Linear, 4", "sub"]


def test_the_mean_of_a_gaussian_whose_spread_is_not_used():
    def formula(f, x):
        mean, log_variance = halves(f, x)
        f.exp(log_variance)
        return f.tanh(mean)

    assert in_both(formula)[1] == "mean of the Gaussian"


def test_what_only_the_last_block_loses_is_cut_after_it():
    def block(self, x, y):
        both = self.mix(torch.cat([x, y]))
        return both[:3], both[3:]

    def forward(self, x, y):
        for layer in self.layers:
            x, y = layer(x, y)
        return y.tanh()

    model = net(forward, layers=nn.ModuleList(net(block, mix=None) for _ in range(3)))
    given = [modelviz.spec("f32[3,4]")] * 2
    assert read(model, *given)[-2:] == ["take, last 3 of 6", "Tanh"]
    assert exact_folds(modelviz.trace(model, *given)) == [3]


def test_the_block_that_reads_the_input_loses_its_part_as_the_others_do():
    def block(self, x):
        return self.mix(x.sin().chunk(2, -1)[0].tanh())

    layers = nn.Sequential(*(net(block, mix=nn.Linear(4, 8)) for _ in range(4)))
    assert folds(modelviz.trace(layers, modelviz.spec("f32[2,8]"))) == [4]
