"""A scale and a shift from a condition."""

from outlines import read
from torch_models import net, nn
from twins import TOKENS, in_both, in_torch


def modulated(f, x, condition):
    scale, shift = f.split(f.linear(condition, 16), 2)
    return x * (1 + scale) + shift


def test_with_a_norm_and_without():
    def formula(f, x, condition):
        return f.tanh(modulated(f, x * f.rsqrt((x**2).mean(-1)[..., None]), condition))

    assert in_both(formula, TOKENS, "f32[2,1,3]") == [
        "Linear, 16",
        "adaptive RMSNorm",
        "Tanh",
    ]
    assert in_both(modulated, TOKENS, "f32[2,1,3]") == ["Linear, 16", "modulation"]


def test_a_scale_for_each_position_is_none():
    assert in_both(modulated, TOKENS, TOKENS) == ["Linear, 16, split in 2", "add", "mul", "add"]


def test_a_module_that_embeds_the_condition_too_is_named_after_its_norm():
    def forward(self, x, label):
        scale, shift = self.project(self.embed(label))[:, None].chunk(2, -1)
        return nn.functional.layer_norm(x, [8]) * (1 + scale) + shift

    model = net(forward, embed=nn.Embedding(5, 3), project=nn.Linear(3, 16))
    assert read(model, TOKENS, "i64[2]")[0] == "adaLN:"


def test_a_table_that_is_added_to_the_condition():
    def formula(f, x, condition):
        scale, shift = f.split(f.linear(condition, 16) + f.weight(2, 1, 16), 2)
        return x * (1 + scale) + shift

    found = in_both(formula, TOKENS, "f32[2,1,3]")
    assert found == ["Linear, 16", "modulation table", "modulation"]


def test_a_table_that_is_added_to_the_tokens_is_none():
    def formula(f, x, condition):
        return modulated(f, x + f.weight(*x.shape[1:]), condition)

    assert "modulation table" not in in_torch(formula, TOKENS, "f32[2,1,3]")


def test_a_norm_names_the_layer_of_its_own_that_makes_the_scale():
    def forward(self, x, condition):
        scale, shift = self.project(condition)[:, None].chunk(2, -1)
        return nn.functional.layer_norm(x, [8]) * (1 + scale) + shift

    found = read(net(forward, project=nn.Linear(3, 16)), TOKENS, "f32[2,3]")
    assert found == ["adaLN, with Linear 2×8"]


def test_a_module_that_only_makes_the_scale_and_the_shift_is_one_layer():
    def boxes(use):
        def forward(self, x, condition):
            parts = self.maker(condition).chunk(2, -1)
            return use(nn.functional.layer_norm(x, [8]), *parts).tanh()

        maker = nn.Sequential(nn.SiLU(), nn.Linear(3, 16))
        return read(net(forward, maker=maker), TOKENS, "f32[2,1,3]")

    assert boxes(lambda x, a, b: x * (1 + a) + b) == ["SiLU · Linear, 16", "adaLN", "Tanh"]
    assert "SiLU" in boxes(lambda x, a, b: x.maximum(a) - b)
