"""Blocks that differ only in a number, which changes from each to the next."""

import pytest
from drawn import labels, words
from families import draw, nn
from torch_models import net, torch
from truth import untruths

ROWS = "f32[8,32]"


class Block(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(32), nn.Linear(32, 64), nn.Linear(64, 32)
        self.inner = inner

    def forward(self, x):
        return x + self.inner(self.down(self.up(self.norm(x)).relu()))


def scaled(factors):
    return draw(nn.Sequential(*(Block(lambda y, n=n: y * n) for n in factors)), ROWS)


def test_they_are_drawn_once_with_the_range_of_the_number():
    diagram = scaled([0.9, 0.7, 0.6, 0.4, 0.3, 0.2])
    assert "× 0.2 to 0.9\nvaries by layer" in labels(diagram)
    assert words(diagram).count("LayerNorm") == 1 and not [*untruths(diagram)]


def test_two_values_make_two_kinds_of_block():
    said = labels(scaled([0.9] * 3 + [0.3] * 3))
    assert {"× 0.9", "× 0.3"} <= set(said) and "varies" not in "".join(said)


def test_a_closed_box_says_that_it_holds_such_a_number():
    diagram = scaled([0.9, 0.7, 0.6, 0.4, 0.3, 0.2]).view(collapse=["Block"])
    assert "a constant varies by layer" in " ".join(words(diagram).split())


def test_a_layer_says_that_it_holds_such_a_number():
    def attending(factor):
        return lambda y: (y @ y.T * factor).softmax(-1) @ y

    diagram = draw(nn.Sequential(*(Block(attending(0.7 / n)) for n in range(1, 7))), ROWS)
    assert "attention\na constant varies by layer" in labels(diagram)


def test_such_a_number_hides_no_other_difference():
    def inner(factor, axis):
        return lambda y: nn.functional.normalize(y, dim=axis) * factor

    factors = (0.9, 0.7, 0.6, 0.4, 0.3, 0.2)
    blocks = (Block(inner(factor, int(factor > 0.5))) for factor in factors)
    said = labels(draw(nn.Sequential(*blocks), ROWS))
    assert {"× 0.6 to 0.9\nvaries by layer", "× 0.2 to 0.4\nvaries by layer"} <= set(said)


def test_blocks_that_differ_in_the_op_too_are_not_one():
    ops = [lambda y, n=n: y * n for n in (0.9, 0.7, 0.6)]
    ops += [lambda y, n=n: y + n for n in (0.4, 0.3, 0.2)]
    said = labels(draw(nn.Sequential(*map(Block, ops)), ROWS))
    assert {"× 0.6 to 0.9\nvaries by layer", "+ 0.2 to 0.4\nvaries by layer"} <= set(said)


@pytest.mark.parametrize(
    ("activation", "factor", "said"),
    [(torch.relu, 1.7, "ReLU × 1.7"), (torch.relu, 6, "ReLU"), (torch.tanh, 1.7, "Tanh")],
)
def test_a_rectifier_with_its_gain_is_one_layer(activation, factor, said):
    model = net(lambda self, x: activation(self.conv(x)) * factor, conv=nn.Conv2d(3, 8, 3))
    shown = words(draw(model, "f32[1,3,8,8]")).replace(" · 224 params", "")
    assert f"Conv 3×3, 8 · {said}" in shown.splitlines()
