"""Low-rank adapters."""

import haiku as hk
import pytest
from drawn import labels, words
from twins import in_both, in_jax, in_torch, jax, jnp, mentions

import modelviz


def adapted(f, x, rank=2, between=lambda x: x):
    return f.linear(x, 8) + between(x @ f.weight(8, rank)) @ f.weight(rank, 8) * 0.5


def test_the_adapter_stands_beside_its_base():
    assert in_both(adapted) == [
        "Linear + LoRA, rank 2:",
        "Linear, 8",
        "LoRA A, 8 → 2",
        "LoRA B, 2 → 8, scale 0.5",
        "add",
    ]


def test_an_adapted_layer_is_still_a_layer_of_an_mlp():
    found = in_both(lambda f, x: adapted(f, f.gelu(adapted(f, x))))
    assert found[0] == "MLP, width 8, GELU:"


def test_a_branch_that_is_wide_or_not_linear_is_none():
    assert not mentions(in_both(lambda f, x: adapted(f, x, rank=8)), "LoRA")
    assert not mentions(in_both(lambda f, x: adapted(f, x, between=f.relu)), "LoRA")


def test_the_halves_have_their_authors_names():
    def net(x):
        narrow = hk.Linear(2, name="shrink")(x)
        return hk.Linear(8)(x) + hk.Linear(8, name="grow")(narrow)

    shown = words(modelviz.trace(net, modelviz.spec("f32[2,8]")))
    assert "shrink\nLoRA A 8 → 2" in shown and "grow\nLoRA B 2 → 8" in shown


def test_halves_that_lie_in_dicts_have_the_names_of_those():
    from torch_models import nn

    class Adapted(nn.Module):
        def __init__(self):
            super().__init__()
            self.base_layer = nn.Linear(8, 8)
            self.narrow = nn.ModuleDict({"default": nn.Linear(8, 2)})
            self.widen = nn.ModuleDict({"default": nn.Linear(2, 8)})

        def forward(self, x):
            return self.base_layer(x) + self.widen["default"](self.narrow["default"](x))

    shown = words(modelviz.trace(Adapted(), modelviz.spec("f32[2,8]")))
    assert "narrow\nLoRA A 8 → 2" in shown and "widen\nLoRA B 2 → 8" in shown


def test_a_sum_that_vmap_transposes_is_still_a_sum():
    def formula(f, x):
        base, down, up = f.weight(8, 8), f.weight(2, 8), f.weight(8, 2)
        return jax.vmap(lambda row: base @ row + f.weight(8) + up @ (down @ row))(x)

    assert in_jax(formula, "f32[5,8]")[-1] == "add"


def test_adapters_on_parts_of_a_fused_layer():
    def fused(f, x, rank=2):
        qkv = f.linear(x, 24)
        qkv[:, :, :8] += x @ f.weight(8, rank) @ f.weight(rank, 8)
        qkv[:, :, 16:] += x @ f.weight(8, rank) @ f.weight(rank, 8)
        return f.tanh(qkv)

    found = in_torch(fused)
    assert found.count("LoRA A, 8 → 2") == found.count("LoRA B, 2 → 8") == 2
    assert "add to, first 8 of 24" in found and "add to, last 8 of 24" in found
    assert not mentions(in_torch(lambda f, x: fused(f, x, rank=8)), "LoRA")


def test_a_sum_that_is_written_to_another_part_is_not_added_to_it():
    def moved(f, x):
        whole = f.linear(x, 24)
        whole[:, :, 16:] = whole[:, :, :8] + f.linear(x, 8)
        return f.tanh(whole)

    assert not mentions(in_torch(moved), "add to")


@pytest.mark.parametrize(
    "changed",
    [
        lambda part, other: part + 3,
        lambda part, other: part.mT + other,
        lambda part, other: other.add(part, alpha=0.5),
    ],
)
def test_nor_is_a_sum_that_does_more_or_has_no_second_line(changed):
    def formula(f, x):
        whole = f.linear(x, 24)
        whole[:, :, :6] = changed(whole[:, :, :6], f.linear(x, 6))
        return f.tanh(whole)

    assert not mentions(in_torch(formula), "add to")


def test_one_number_or_one_token_of_a_layer_has_no_adapter():
    def formula(f, x):
        return f.linear(x, 8)[0] + f.linear(f.linear(x, 2), 8)

    assert not mentions(in_torch(formula, "f32[8]") + in_torch(formula), "LoRA")


def test_an_adapted_function_is_named_by_the_key_of_its_base():
    def lora_linear(x, p, lora):
        return x @ p["w"] + p["b"] + x @ lora["A"] @ lora["B"]

    def net(params, lora, x):
        first, second = (lora_linear(x, params[key], lora[key]) for key in ("left", "right"))
        return first * second

    def each(**shapes):
        return {side: {k: jnp.ones(n) for k, n in shapes.items()} for side in ("left", "right")}

    diagram = modelviz.trace(net, each(w=(8, 8), b=8), each(A=(8, 2), B=(2, 8)), jnp.ones((3, 8)))
    shown = words(diagram).splitlines()
    assert {"left", "right"} <= set(shown) and "A" not in shown


@pytest.mark.parametrize(("is_dora", "said"), [(False, "LoRA"), (True, "DoRA")])
@pytest.mark.parametrize("page", ["paper", "column"])
def test_an_adapter_is_told_however_full_the_page_is(is_dora, said, page):
    peft, transformers = map(pytest.importorskip, ("peft", "transformers"))
    sizes = {"d_model": 64, "d_ff": 256, "d_kv": 16, "num_heads": 4, "num_layers": 3}
    config = transformers.MT5Config(**sizes, num_decoder_layers=3, vocab_size=99, use_cache=False)
    adapter = peft.LoraConfig(r=4, target_modules=["q", "v"], use_dora=is_dora)
    model = peft.get_peft_model(transformers.MT5ForConditionalGeneration(config), adapter).eval()
    ids = modelviz.spec("i64[1,10]")
    diagram = modelviz.trace(model, input_ids=ids, decoder_input_ids=ids).view(page=page)
    shown = " ".join(labels(diagram))
    assert said in shown and "rank 4" in shown and "shared" not in shown
    assert "tied weights" not in shown or page == "column"  # There, a closed decoder has a table.


def test_a_length_over_the_norm_of_the_data_is_no_dora():
    from torch_models import net, nn, torch

    def forward(self, x):
        return self.base(x) + self.up(self.down(x)) * (self.length / x.norm(dim=-1, keepdim=True))

    layers = {"base": nn.Linear(8, 8), "down": nn.Linear(8, 2), "up": nn.Linear(2, 8)}
    model = nn.Sequential(net(forward, **layers, length=nn.Parameter(torch.ones(8))), nn.ReLU())
    assert "DoRA" not in words(modelviz.trace(model, modelviz.spec("f32[2,8]")))
