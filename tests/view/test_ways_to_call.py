"""A model keeps its figure however it is called: under vmap, in training, or within a loss."""

import pytest
from drawn import labels, words
from families import Layer, draw
from geometry import misdrawn
from outlines import read
from torch_models import net, nn, torch
from truth import untruths
from twins import TOKENS, hk, in_jax, in_torch, jax, jnp, mentions

import modelviz


def test_an_equinox_batch_norm_and_pool_under_vmap():
    eqx = pytest.importorskip("equinox")

    class Net(eqx.Module):
        layers: list

        def __init__(self):
            conv = eqx.nn.Conv2d(4, 4, 3, padding=1, key=jax.random.key(0))
            self.layers = [conv, eqx.nn.BatchNorm(4, "batch"), eqx.nn.MaxPool2d(2, 2)]

        def __call__(self, x, state):
            conv, norm, pool = self.layers
            x, state = norm(conv(x), state)
            return pool(jax.nn.relu(x)), state

    def batched(model, state, images):
        return jax.vmap(model, (0, None), (0, None), axis_name="batch")(images, state)

    diagram = modelviz.trace(batched, *eqx.nn.make_with_state(Net)(), jnp.ones((2, 4, 8, 8)))
    said = "\n".join(labels(diagram))
    assert "BN · ReLU" in said and "MaxPool 2×2, stride 2" in said and "running statistics" in said
    assert not [*untruths(diagram)]


def test_a_pool_of_a_video_keeps_its_three_axes():
    found = in_jax(lambda f, x: hk.max_pool(x, *[(1, 1, 2, 2, 1)] * 2, "VALID"), "f32[2,3,8,8,4]")
    assert mentions(found, "1×2×2")


def test_an_mlp_whose_dropout_gets_a_key():
    def forward(x, key):
        return hk.Linear(8)(hk.dropout(key, 0.1, jax.nn.gelu(hk.Linear(32)(x))))

    assert mentions(read(hk.transform(forward), TOKENS, "key"), "MLP")


@pytest.mark.parametrize(("power", "is_decay"), [(2, True), (3, False)])
def test_a_penalty_on_the_weights(power, is_decay):
    def formula(f, x):
        weights = [f.weight(8, 8) for _ in range(3)]
        for weight in weights:
            x = f.tanh(x @ weight)
        return x.mean() + 1e-4 * sum((weight**power).sum() for weight in weights)

    assert all(("weight decay" in found(formula)) == is_decay for found in (in_jax, in_torch))


def test_an_accuracy_shows_its_comparison():
    found = in_jax(lambda f, x, y: (f.linear(x, 5).argmax(-1) == y).mean(), "f32[3,8]", "i32[3]")
    assert found[1:] == ["argmax", "eq", "mean"]


def test_a_slice_at_a_given_place():
    def formula(f, x, place):
        return jax.lax.dynamic_slice_in_dim(f.linear(x, 8), place, 2, 1)

    assert in_jax(formula, TOKENS, "i32[]")[-1] == "slice at an index"


def test_an_embedding_of_some_of_the_tokens_is_all_of_its_table():
    def forward(tokens):
        table = hk.get_parameter("table", (50, 8), init=jnp.zeros)
        return jax.nn.relu(table[tokens[:, :-1]]) @ table.T

    assert "part of" not in words(modelviz.trace(hk.transform(forward), jnp.ones((2, 6), int)))


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(8, 8) for _ in range(4))

    def forward(self, x, past):
        q, *new = (f(x).view(1, 1, 2, 4).transpose(1, 2) for f in (self.q, self.k, self.v))
        k, v = (torch.cat(pair, 2) for pair in zip(past, new, strict=True))
        y = nn.functional.scaled_dot_product_attention(q, k, v)
        return self.out(y.transpose(1, 2).reshape(x.shape)), (k, v)


def test_a_cache_stands_beside_the_spine():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.attn = nn.LayerNorm(8), Cached()

        def forward(self, x, past):
            y, present = self.attn(self.norm(x), past)
            return x + y, present

    def forward(self, tokens, cache):
        x, new = self.embed(tokens), []
        for block, past in zip(self.blocks, cache, strict=True):
            x, present = block(x, past)
            new.append(present)
        return self.head(x), new

    blocks = nn.ModuleList(Block() for _ in range(4))
    model = net(forward, embed=nn.Embedding(9, 8), blocks=blocks, head=nn.Linear(8, 9))
    cache = [[torch.ones(1, 2, 50, 4) for _ in "kv"] for _ in blocks]
    diagram = modelviz.trace(model, torch.ones(1, 1).long(), cache)
    assert not [*misdrawn(diagram)]
    [panel] = diagram._view.panels[1:]
    exits = [box.title for box in panel.content.items[-3:]]
    assert sorted(map(bool, exits)) == [False, True, True]


def test_the_balancing_loss_of_many_routers_is_one_box():
    def forward(self, x):
        picks = scores = 0
        for router in self.routers:
            chances = router(x := self.mix(x).relu()).softmax(-1)
            picks = picks + nn.functional.one_hot(chances.topk(2).indices, 4).float().mean((0, 1))
            scores = scores + chances.mean(0)
        return x, ((picks / 30) * (scores / 30)).sum()

    routers = nn.ModuleList(nn.Linear(8, 4) for _ in range(30))
    found = read(net(forward, mix=nn.Linear(8, 8), routers=routers), "f32[6,8]")
    assert "load-balancing loss" in found and not mentions(found, "top-k")


def test_a_factorys_name_gives_way_to_the_class_whatever_is_returned():
    def forward(self, x):
        return {"logits": self.layer(x), "hidden": [x + n for n in range(8)]}

    diagram = draw(net(forward, layer=Layer(8, 2)), TOKENS)
    diagram.graph.title = "build"
    assert labels(diagram)[0].startswith("Net")
