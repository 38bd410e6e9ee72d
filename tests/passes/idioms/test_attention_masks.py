"""Which masks make an attention causal, and when its keys have fewer heads."""

import pytest
from outlines import read
from torch_models import net, nn, torch
from twins import TOKENS, in_both, in_jax, in_torch, mentions

import modelviz


def heads(f, x, count=4):
    return f.linear(x, 2 * count).reshape(x.shape[0], -1, count, 2).swapaxes(1, 2)


def masked(hide, axis=-1):
    def formula(f, x, *more):
        q, k, v = (heads(f, x) for _ in "qkv")
        rows, columns = (q, k) if axis == -1 else (k, q)
        weights = f.softmax(hide(f, rows @ columns.mT, *more), axis)
        return (weights if axis == -1 else weights.mT) @ v

    return formula


@pytest.mark.parametrize(
    ("triangle", "keeps", "axis", "is_causal"),
    [
        (("tril", 0), True, -1, True),
        (("tril", 0), False, -1, False),
        (("triu", 1), False, -1, True),
        (("triu", 1), True, -1, False),
        (("tril", 0), True, -2, False),
        (("triu", 0), True, -2, True),
        (("triu", 1), True, -2, False),
    ],
)
def test_it_depends_on_what_is_kept_and_where_the_keys_are(triangle, keeps, axis, is_causal):
    def hide(f, scores):
        mask = getattr(f, triangle[0])(f.ones((6, 6)), triangle[1]) > 0
        return f.where(mask, scores, -1e9) if keeps else f.where(mask, -1e9, scores)

    found = in_both(masked(hide, axis))
    assert mentions(found, "attention") and mentions(found, "causal") == is_causal


def test_later_positions_that_are_hidden_with_the_padding():
    def hide(f, scores, ids):
        return scores.masked_fill((f.triu(f.ones((6, 6)), 1) > 0) | (ids == 0)[:, None, None], -1e9)

    assert mentions(in_torch(masked(hide), TOKENS, "i64[2,6]"), "causal")


def test_a_prefix_that_every_position_sees_is_not_causal():
    def hide(f, scores, ids):
        seen = (f.tril(f.ones((6, 6))) > 0) & (ids > 0)[:, None, None]
        return f.where(seen | (ids == 7)[:, None, None], scores, -1e9)

    assert not mentions(in_both(masked(hide), TOKENS, "i64[2,6]"), "causal")


@pytest.mark.parametrize(("normed", "is_told"), [("qk", True), ("kv", False), ("q", False)])
def test_norms_of_the_queries_and_the_keys(normed, is_told):
    def formula(f, x):
        made = {name: heads(f, x) for name in "qkv"}
        made |= {name: nn.functional.rms_norm(made[name], [2], f.weight(2)) for name in normed}
        return nn.functional.scaled_dot_product_attention(*made.values())

    assert mentions(in_torch(formula), "QK norm") == is_told


@pytest.mark.parametrize(("cut", "is_causal"), [(torch.tril, True), (torch.triu, False)])
def test_rows_of_a_stored_mask_that_an_input_picks(cut, is_causal):
    def forward(self, x, places):
        q, k, v = self.qkv(x).view(2, 6, 3, 4, 2).permute(2, 0, 3, 1, 4)
        return nn.functional.scaled_dot_product_attention(q, k, v, self.mask[None, None, places])

    model = net(forward, qkv=nn.Linear(8, 24), mask=cut(torch.ones(6, 6, dtype=torch.bool)))
    assert mentions(read(model, *map(modelviz.spec, (TOKENS, "i64[6]"))), "causal") == is_causal


@pytest.mark.parametrize("shared", ["q", "kv"])
@pytest.mark.parametrize("spread", ["broadcast", "left as it is", "without its batch"])
def test_one_sequence_for_a_whole_batch_has_all_its_heads(shared, spread):
    def formula(f, x, one):
        def made(name):
            y = heads(f, one if name in shared else x)
            if name not in shared or spread == "left as it is":
                return y
            return f.broadcast_to(y, (2, 4, 6, 2)) if spread == "broadcast" else y[0]

        y = f.softmax(made("q") @ made("k").mT, -1) @ made("v")
        return f.linear(y.swapaxes(1, 2).reshape(x.shape), 8)

    found = in_both(formula, TOKENS, "f32[1,6,8]")
    assert mentions(found, "4 heads") and not mentions(found, "key/value")


def test_keys_that_are_split_off_beside_wider_queries():
    def turned(y):
        angles = torch.arange(6.0)[:, None] * torch.ones(4)
        return y * angles.cos() + torch.cat((-y[..., 2:], y[..., :2]), -1) * angles.sin()

    def formula(f, x):
        parts = f.linear(x, 32).view(2, 6, 2, 4, 4).permute(0, 2, 3, 1, 4).split((2, 1, 1), 2)
        q, k, v = (y.expand(2, 2, 2, 6, 4).reshape(2, 4, 6, 4) for y in parts)
        return (turned(q) @ turned(k).mT).softmax(-1) @ v

    assert mentions(in_torch(formula), "4 heads, 2 key/value")


def triangle(size=6):
    return torch.ones(size, size, dtype=torch.bool).tril()


def with_prefix_written():
    mask = triangle()
    mask[:3, :3] = True
    return mask


def with_prefix_filled():
    mask = triangle()
    mask[:, :3].fill_(True)
    return mask


@pytest.mark.parametrize(
    "make",
    [
        with_prefix_written,
        with_prefix_filled,
        lambda: triangle().float() + (torch.arange(6) < 3) > 0,
        lambda: torch.maximum(triangle(), torch.arange(6) < 3),
        lambda: torch.where(torch.arange(6) < 3, True, triangle()),
        lambda: triangle().masked_fill(torch.arange(6) < 3, True),
        lambda: torch.cat([torch.ones(6, 3, dtype=torch.bool), triangle()[:, 3:]], 1),
        lambda: triangle().flip(0),
        lambda: triangle(3).repeat_interleave(2, 0).repeat_interleave(2, 1),
    ],
)
def test_a_triangle_that_is_reworked_is_a_custom_mask(make):
    found = in_torch(masked(lambda f, scores: scores.masked_fill(~make(), -1e9)))
    assert mentions(found, "custom mask") and not mentions(found, "causal")


def test_a_triangle_that_jax_writes_into_is_a_custom_mask():
    def hide(f, scores):
        return f.where(f.tril(f.ones((6, 6), bool)).at[:3, :3].set(True), scores, -1e9)

    found = in_jax(masked(hide))
    assert mentions(found, "custom mask") and not mentions(found, "causal")


def test_a_triangle_of_scores_stays_causal_if_padding_hides_more():
    def hide(fill):
        def added(f, scores, ids):
            later = f.full((6, 6), -1e9).triu(1)
            return scores + later.masked_fill((ids == 0)[:, None, None], fill)

        return in_torch(masked(added), TOKENS, "i64[2,6]")

    assert mentions(hide(-1e9), "causal") and not mentions(hide(0), "causal")


@pytest.mark.parametrize(
    "seen",
    [
        lambda is_padding: triangle().masked_fill(is_padding, False),
        lambda is_padding: torch.where(~is_padding, triangle(), False),
        lambda is_padding: ~(torch.ones(6, 6, dtype=torch.bool).triu(1) | is_padding),
        lambda is_padding: torch.stack([triangle() & ~row for row in is_padding]),
    ],
)
def test_padding_that_only_hides_more_leaves_it_causal(seen):
    def formula(f, x, ids):
        q, k, v = (heads(f, x) for _ in "qkv")
        mask = seen((ids == 0)[:, None, None])
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)

    assert mentions(in_torch(formula, TOKENS, "i64[2,6]"), "causal")


@pytest.mark.parametrize(
    "hide",
    [
        lambda f, scores: f.where(f.tril(f.ones((6, 6))) > 0, scores, -1e-9),
        lambda f, scores: f.where(f.tril(f.ones((6, 6))) > 0, scores, 0.0),
        lambda f, scores: scores * f.tril(f.ones((6, 6))),
        lambda f, scores: scores + f.tril(f.ones((6, 6))),
    ],
)
def test_a_mask_that_hides_nothing_is_not_causal(hide):
    for found in (in_torch(masked(hide)), in_jax(masked(hide))):
        assert mentions(found, "attention") and not mentions(found, "causal")


def test_a_mask_after_the_softmax_is_not_causal():
    def formula(f, x):
        q, k, v = (heads(f, x) for _ in "qkv")
        return (q @ k.mT).softmax(-1).masked_fill(~triangle(), 0) @ v

    assert not mentions(in_torch(formula), "causal")


def test_a_triangle_of_ones_that_a_library_adds_is_not_causal():
    def forward(self, x):
        return self.attn(x, x, x, attn_mask=torch.ones(6, 6).triu(1))[0]

    model = net(forward, attn=nn.MultiheadAttention(8, 4, batch_first=True))
    assert read(model, TOKENS) == ["self-attention, 4 heads"]


def test_a_mask_on_both_sides_of_the_softmax_is_causal():
    def formula(f, x, ids):
        q, k, v = (heads(f, x) for _ in "qkv")
        hidden = ~(triangle() & (ids > 0)[:, None, None])
        return (q @ k.mT).masked_fill(hidden, -1e9).softmax(-1).masked_fill(hidden, 0) @ v

    assert mentions(in_torch(formula, TOKENS, "i64[2,6]"), "causal")
