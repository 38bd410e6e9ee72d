"""In a deep perceptron, each layer is one box with its activation."""

from itertools import pairwise

from drawn import words
from families import draw, nn
from outlines import read
from torch_models import net
from twins import in_both


def deep(f, x, count):
    for _ in range(count):
        x = f.relu(f.linear(x, 5))
    return f.linear(x, 2)


def test_a_long_row():
    assert in_both(lambda f, x: deep(f, x, 8)) == ["Linear, 5 · ReLU"] * 8 + ["Linear, 2"]


def test_a_small_model_stays_as_it_is_written():
    assert in_both(lambda f, x: deep(f, x, 2)).count("ReLU") == 2


def perceptron(*widths, second=nn.ReLU):
    first, middle, last = (nn.Linear(a, b) for a, b in pairwise(widths))
    return nn.Sequential(first, nn.ReLU(), middle, second(), last)


def with_head(head):
    body = nn.Sequential(*(m for _ in range(16) for m in (nn.Linear(512, 512), nn.LayerNorm(512))))
    model = net(lambda self, x: self.head(self.body(x).sin()), body=body, head=head)
    return draw(model, "f32[1,512]")


def test_a_light_module_of_such_layers_gives_all_its_widths():
    assert "MLP, 8 → 6 → 2, ReLU" in words(with_head(perceptron(512, 8, 6, 2)))
    assert "MLP, 8 ×2 → 2, ReLU" in words(with_head(perceptron(512, 8, 8, 2)))


def test_one_with_two_activations_is_not_said_to_have_one():
    assert "8 → 6" not in words(with_head(perceptron(512, 8, 6, 2, second=nn.GELU)))


def test_dropout_that_is_on_joins_the_box():
    layers = (m for _ in range(6) for m in (nn.Linear(8, 8), nn.ReLU(), nn.Dropout(0.25)))
    assert read(nn.Sequential(*layers), "f32[2,8]") == ["Linear, 8 · ReLU · Dropout 0.25"] * 6


def test_an_activation_after_the_last_layer_is_told():
    assert "ReLU after each" in words(with_head(perceptron(512, 8, 6, 2).append(nn.ReLU())))
