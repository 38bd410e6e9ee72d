"""Embeddings, pools, dropout, selections, and words for what is left."""

import jax
import jax.numpy as jnp
import pytest
from drawn import words
from outlines import assert_true_to, boxes, read
from torch_models import net, nn, torch
from twins import TOKENS, hk, in_both, in_jax, in_torch, mentions

import modelviz


def test_tokens_and_positions():
    def formula(f, ids):
        return f.weight(50, 8)[ids] + f.weight(10, 8)[f.arange(6)]

    assert in_both(formula, "i64[2,6]") == [
        "Embedding, 50×8",
        "position embedding, 10×8",
        "add",
    ]


def test_a_table_that_is_added_to_fresh_tokens_holds_positions():
    found = in_both(lambda f, ids: f.weight(50, 8)[ids] + f.weight(10, 8)[:6], "i64[2,6]")
    assert "position embedding, 10×8" in found
    assert not mentions(in_jax(lambda f, x: f.linear(x, 8) + f.weight(6, 8)), "position")


def test_a_fixed_table_of_positions():
    def formula(f, ids):
        return f.weight(50, 8)[ids] + f.arange(6.0)[:, None] * f.arange(8.0)

    assert "fixed positions" in in_both(formula, "i64[2,6]")


def test_positions_that_skip_the_padding():
    found = in_both(lambda f, ids: f.weight(10, 8)[f.cumsum(ids != 0, 1)], "i64[2,6]")
    assert found == ["position embedding, 10×8"]
    assert in_both(lambda f, ids: f.weight(10, 8)[ids + 1], "i64[2,6]") == ["Embedding, 10×8"]


def test_the_mean_of_normalised_tokens():
    def formula(f, x):
        return (x * f.rsqrt((x * x).mean(-1)[..., None] + 1e-6)).mean(1)

    assert in_both(formula) == ["RMSNorm", "mean of tokens"]
    assert in_both(lambda f, x: f.tanh(x).mean(1)) == ["Tanh", "mean"]


@pytest.mark.parametrize(
    ("is_causal", "name"), [(True, "end token (id 7)"), (False, "token with id 7")]
)
def test_a_token_that_is_found_by_its_id(is_causal, name):
    def pool(f, x, ids):
        x = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal)
        return x[torch.arange(2), (ids == 7).int().argmax(-1)]

    assert in_torch(pool, "f32[2,9,8]", "i64[2,9]")[-1] == name


def test_rows_of_an_activation_are_no_embedding():
    assert in_both(lambda f, x, ids: x[ids], "f32[50,8]", "i64[6]") == ["gather"]


def test_a_class_token():
    def formula(f, x):
        return f.concatenate([f.broadcast_to(f.weight(1, 1, 8), (2, 1, 8)), x], 1)

    assert in_both(formula) == ["concat class token"]


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        (nn.MaxPool2d(3, 2), ["MaxPool, 3×3, stride 2"]),
        (nn.AvgPool2d(2), ["AvgPool, 2×2, stride 2"]),
        (nn.AdaptiveAvgPool2d(1), ["global average pool"]),
        (nn.Upsample(scale_factor=2), ["upsample, 2×, nearest, to 16×16"]),
        (nn.Upsample(size=(8, 8)), []),
        (nn.Dropout(0.25), ["Dropout, 0.25"]),
        (nn.Dropout(0.25).eval(), []),
    ],
)
def test_layers_without_weights(layer, said):
    assert read(nn.Sequential(nn.Tanh(), layer), "f32[1,4,8,8]") == ["Tanh", *said]


def test_dropout_whose_rate_is_computed():
    def net(x, key):
        kept = 1 - jax.lax.stop_gradient(0.1)
        return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0)

    diagram = modelviz.trace(net, modelviz.spec("f32[4,8]"), modelviz.spec("key"))
    assert "Dropout" in words(diagram) and "where" not in words(diagram)


def test_dropout_in_jax():
    model = hk.transform(lambda x: hk.dropout(hk.next_rng_key(), 0.25, x))
    assert read(model, TOKENS) == ["Dropout, 0.25"]


def test_a_crop_and_a_slice():
    assert in_both(lambda f, x: f.tanh(x)[:, 2:6, 2:6], "f32[1,8,8,3]")[1] == "crop, to 4×4"
    assert in_both(lambda f, x: f.tanh(x)[:, 0])[1] == "take, first of 6"
    assert in_both(lambda f, x: f.tanh(x)[:, 2:])[1] == "take, last 4 of 6"
    assert in_both(lambda f, x: f.tanh(x)[..., :3])[1] == "take, first 3 of 8"
    assert in_both(lambda f, x: f.tanh(x)[:, 1:3])[1] == "slice, [:,1:3]"


def test_a_learned_scale():
    assert in_both(lambda f, x: f.tanh(x) * f.weight(8)) == ["Tanh", "learned scale"]


def long_formula(f, x):
    return f.log(f.exp(f.sin(x) * x + 2) + f.cos(x)) - 3


def test_long_arithmetic_between_layers_is_one_box():
    found = in_both(lambda f, x: f.linear(long_formula(f, f.linear(x, 4)), 3))
    assert [box.split(",")[0] for box in found] == ["Linear", "arithmetic", "Linear"]


def test_the_arithmetic_of_a_function_without_weights_is_its_story():
    assert len(in_both(long_formula)) == 8


def test_a_linear_recurrence():
    def formula(f, x):
        decay, given, state = f.linear(x, 4), f.linear(x, 4), 0
        for step in range(12):
            state = decay[step] * state + given[step]
        return f.linear(state, 3)

    assert "recurrence" in in_both(formula, "f32[12,8]")


def test_dropping_whole_examples():
    def formula(f, x):
        return f.tanh(x) / 0.8 * (0.8 + torch.rand(2, 1, 1)).floor()

    assert in_torch(formula) == ["Tanh", "DropPath, 0.2"]


def test_repeating_each_pixel_is_upsampling_and_repeating_heads_is_not():
    image = "f32[1,4,4,3]"
    assert (
        in_jax(lambda f, x: f.tanh(x).repeat(2, 1).repeat(2, 2), image)[1] == "upsample, 2×, to 8×8"
    )
    assert in_jax(lambda f, x: f.tanh(x).repeat(2, 1), image) == ["Tanh"]


def test_a_masked_mean_divides_by_the_sum_of_its_own_mask():
    def formula(f, x, mask, other=None):
        count = (mask if other is None else other).sum(1)
        return (f.linear(x, 4) * mask).sum(1) / count

    assert in_both(formula, TOKENS, "f32[2,6,1]") == ["Linear, 4", "masked mean"]
    assert "masked mean" not in in_both(formula, TOKENS, "f32[2,6,1]", "f32[2,6,1]")


def test_a_global_pool_that_takes_one_axis_at_a_time():
    found = in_both(lambda f, x: f.linear(x, 4).mean(-1).mean(-1), "f32[3,4,5]")
    assert found == ["Linear, 4", "global average pool"]


def test_rows_of_a_fixed_table_are_positions_if_they_are_counted():
    def rows(f, index):
        return f.sin(f.arange(10.0)[:, None] * f.arange(8.0))[index]

    assert in_both(lambda f, ids: rows(f, f.cumsum(ids != 0, 1)), "i64[2,6]") == ["fixed positions"]
    assert in_both(rows, "i64[2,6]") == ["gather"]


def test_a_factor_that_is_the_root_of_the_width():
    assert in_both(lambda f, x: f.tanh(x) * 48**-0.5, "f32[2,48]")[1] == "÷, √48"
    assert in_both(lambda f, x: f.tanh(x) * 50**-0.5, "f32[2,48]")[1] == "mul"


def test_the_gate_of_a_recurrence_is_not_hidden_in_it():
    def formula(f, x):
        decay, given, gate, state = f.linear(x, 4), f.linear(x, 4), f.linear(x, 4), 0
        for step in range(12):
            state = decay[step] * state + given[step]
        return state * f.silu(gate)

    assert in_both(formula, "f32[12,8]")[-3:] == ["recurrence", "SiLU", "mul"]


def test_rows_that_a_mask_puts_into_a_sequence_are_counted():
    def insert(f, text, ids, image):
        return text.masked_scatter((ids == 3)[..., None].expand_as(text), image)

    def put(f, text, mask, image):
        return text.masked_scatter(mask[..., None].expand_as(text), image)

    text, image = "f32[1,9,8]", "f32[1,4,8]"
    assert in_torch(insert, text, "i64[1,9]", image) == ["replace, 4 placeholder tokens"]
    assert in_torch(put, text, "bool[1,9]", image) == ["replace, 4 rows by mask"]


def test_fourier_transforms():
    found = in_both(lambda f, x: f.fft.irfft2(f.fft.fftshift(f.fft.rfft2(f.linear(x, 8)))))
    assert found == ["Linear, 8", "FFT", "FFT shift", "inverse FFT"]


def test_an_outer_product_has_more_axes_than_its_factors():
    def product(equation):
        return in_both(lambda f, x: f.einsum(equation, f.sin(x), f.cos(x)))[-1]

    assert product("sic,sjd->ijcd") == "outer product, summed over 2"
    assert "outer" not in product("sic,sjc->sij") + product("sic,tjc->stij")


def test_two_learned_tokens_both_give_their_names():
    def forward(self, x):
        return self.head(torch.cat([self.first, self.second, self.enter(x)], 1))

    tokens = {name: nn.Parameter(torch.zeros(1, 1, 4)) for name in ("first", "second")}
    model = net(forward, enter=None, head=None, **tokens)
    diagram = modelviz.trace(model, torch.ones(1, 5, 4))
    assert "first, second" in [box.title for box in diagram._view.boxes()]


def test_a_matrix_and_its_transpose():
    def formula(f, x, axes=(0, 1)):
        return (y := f.linear(x, 4)) + f.swapaxes(y, *axes)

    assert in_both(formula, "f32[6,6,8]") == ["Linear, 4", "add its transpose"]
    assert not mentions(in_both(lambda f, x: (y := f.linear(x, 4)) + y), "transpose")


def test_a_factor_that_is_computed_is_given():
    assert in_jax(lambda f, x: f.linear(x, 4) / f.sqrt(2.0)) == ["Linear, 4", "÷, 1.414"]


def test_a_softmax_that_weights_values():
    def formula(f, x):
        return f.softmax(f.linear(x, 1)[..., 0], -1)[:, None] @ x

    assert in_both(formula, "f32[2,5,8]")[-2:] == ["Softmax", "weighted sum"]


def test_waves_of_several_frequencies_that_a_loop_makes():
    def features(f, x, second):
        waves = [wave(2.0**i * x) for i in range(1, 4) for wave in (f.sin, second)]
        return f.linear(f.concatenate([x, *waves], -1), 5)

    found = in_both(lambda f, x: features(f, x, f.cos))
    assert found == ["sinusoidal embedding, 3 frequencies", "Linear, 5"]
    assert not mentions(in_both(lambda f, x: features(f, x, f.tanh)), "sinusoidal")


@pytest.mark.parametrize("points", [7, 16])
def test_the_greatest_of_each_channel_along_one_axis(points):
    def pooled(axis):
        model = net(lambda self, x: self.conv(x).max(axis)[0], conv=nn.Conv1d(3, 16, 1))
        return read(model, f"f32[2,3,{points}]")[-1]

    assert (pooled(2), pooled(1)) == ("global max pool", "max")


@pytest.mark.parametrize("take", [lambda x: x[:, [-1], :], lambda x: x[:, -1:]])
def test_the_last_token_that_keeps_its_axis(take):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    assert read(net(lambda self, x: take(self.layer(x)), layer=layer), TOKENS)[-1] == "last token"


def test_products_and_sums_that_do_not_feed_each_other_are_no_recurrence():
    def formula(f, x):
        y = f.linear(x, 8)
        return f.concatenate([(y + i) * y + y for i in range(1, 9)], 1)

    assert not mentions(in_both(formula), "recurrence")


def test_a_formula_of_a_library_is_not_called_after_its_first_op():
    def formula(f, x):
        return jax.scipy.stats.norm.logpdf(f.linear(x, 8))

    assert in_jax(formula)[1].startswith("arithmetic")


def test_the_last_example_of_a_batch_that_comes_second_is_no_token():
    layer = nn.TransformerEncoderLayer(8, 2, 16).eval()
    found = read(net(lambda self, x: self.layer(x)[:, -1:], layer=layer), "f32[5,3,8]")
    assert found[-1] == "take, last of 3"


def test_waves_of_unlike_frequencies_are_no_embedding():
    def formula(f, x):
        return f.linear(
            f.concatenate([f.sin(2 * x), f.cos(3 * x), f.sin(5 * x), f.cos(7 * x)], -1), 5
        )

    assert not mentions(in_both(formula), "sinusoidal")


def test_a_constant_with_no_box_is_named():
    assert in_both(lambda f, x: f.linear(x, 8) - f.cos(f.arange(8.0)))[-1] == "−, constant"


def test_a_pool_with_indices_and_its_inverse():
    def forward(self, x):
        return self.unpool(*self.pool(x))

    model = net(forward, pool=nn.MaxPool2d(2, return_indices=True), unpool=nn.MaxUnpool2d(2))
    assert read(model, "f32[1,3,8,8]") == ["MaxPool, 2×2, stride 2", "MaxUnpool, to 8×8"]


def test_a_sum_with_a_factor_is_not_called_plus():
    found = in_torch(lambda f, x: f.add(f.linear(x, 8), f.cos(f.arange(8.0)), alpha=-1))
    assert not mentions(found, "constant")


def test_a_stride_of_one_that_halves_a_small_image():
    assert read(nn.MaxPool2d(3, 1), "f32[1,3,4,4]") == ["MaxPool, 3×3"]


def test_the_product_of_an_input_with_itself_has_no_constant():
    def formula(f, x, mask):
        return f.linear(x, 6) * (mask[:, None] * mask[None, :])

    for found in (in_torch, in_jax):
        boxes = found(formula, "f32[6,8]", "f32[6]")
        assert mentions(boxes, "pairs of ") and not mentions(boxes, "constant")
    found = in_both(lambda f, x: f.linear(x[:, :, None] - x[:, None, :], 4), "f32[6,8]")
    assert not mentions(found, "constant") and not mentions(found, "outer")


def test_lengths_that_are_returned_are_one_box():
    def forward(self, x, lengths):
        return self.a(x), ((lengths - 1) // 2 - 1) // 2

    specs = map(modelviz.spec, ("f32[2,4]", "i64[2]"))
    assert "f(lengths)" in words(modelviz.trace(net(forward, a=None), *specs))


def test_a_product_names_the_buffer_that_it_reads():
    model = net(lambda self, x: self.a(x) @ self.queue.clone(), a=None)
    model.register_buffer("queue", torch.randn(4, 32))
    assert "product with queue" in words(modelviz.trace(model, modelviz.spec("f32[2,4]")))


def test_tokens_that_are_repeated_on_two_axes_are_no_image():
    def forward(self, x):
        return self.a(x) + self.latents.repeat(2, 3, 1, 1)

    model = net(forward, a=None, latents=nn.Parameter(torch.zeros(5, 4)))
    assert "image" not in words(modelviz.trace(model, modelviz.spec("f32[2,3,5,4]")))


def test_an_activation_of_a_weight_names_it():
    model = net(lambda s, x: x + s.a(x) * s.gate.tanh(), a=None, gate=nn.Parameter(torch.zeros(1)))
    assert "gate" in words(modelviz.trace(model, modelviz.spec("f32[2,4]"))).splitlines()


def test_a_product_with_one_hot_rows_is_an_embedding():
    assert in_jax(lambda f, ids: f.one_hot(ids, 50) @ f.weight(50, 8), "i64[2,6]") == [
        "Embedding, 50×8"
    ]
    assert not mentions(
        in_jax(lambda f, ids: f.linear(f.one_hot(ids, 50), 8), "i64[2,6]"), "Embedding"
    )


def test_a_comparison_with_one_number_makes_no_embedding():
    assert not mentions(
        in_torch(lambda f, x: (x == 0).float() @ f.weight(1, 8), "i64[4,1]"), "Embedding"
    )


@pytest.mark.parametrize(("count", "said"), [(4, "max, of each 4"), (12, "max")])
def test_the_greatest_of_a_few_tokens_is_a_pool(count, said):
    found = in_jax(
        lambda f, x: f.tanh(f.linear(x, 8)).reshape(2, count, -1, 8).max(1), "f32[2,24,8]"
    )
    assert found[-1] == said


def test_a_split_by_lengths_that_leaves_one_part_has_no_box():
    def forward(self, x, lengths):
        return torch.cat([self.last(part) for part in self.first(x).split(lengths.tolist())])

    model = net(forward, first=nn.Linear(8, 8), last=nn.Linear(8, 4))
    graph = modelviz.trace(model, torch.ones(6, 8), torch.tensor([6])).graph
    assert boxes(assert_true_to(graph)) == ["Linear, 8", "Linear, 4"]


@pytest.mark.parametrize("is_learned", [False, True])
def test_rows_that_are_blended_by_fixed_weights_are_one_lookup(is_learned):
    def forward(self, places):
        corners = places.floor().long()[:, None] + torch.arange(4)
        shares = self.shares(places[:, None]) if is_learned else (places[:, None] - corners).abs()
        return (self.table(corners) * shares[..., None]).sum(1)

    found = read(net(forward, table=nn.Embedding(20, 8), shares=nn.Linear(1, 4)), "f32[6]")
    assert bool(mentions(found, "weighted sum of 4 rows")) != is_learned


def test_the_second_token():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
    model = net(lambda self, x: self.layer(x)[:, 1], layer=layer)
    assert read(model, TOKENS)[-1] == "second token"
