"""The random masking of a masked autoencoder, and the tokens around it."""

import pytest
from drawn import labels
from outlines import read
from torch_models import net, nn, torch
from twins import TOKENS, in_jax, jnp, mentions

import modelviz


def rows(x, places):
    return x.gather(1, places[..., None].expand(-1, -1, 8))


def test_masking_and_its_inverse():
    def forward(self, x):
        order = torch.rand(2, 6).argsort(1)
        x = self.encoder(rows(self.embed(x), order[:, :2]))
        return rows(torch.cat([x, self.hidden.repeat(2, 4, 1)], 1), order.argsort(1))

    layers = {name: nn.Linear(8, 8) for name in ("embed", "encoder")}
    found = read(net(forward, hidden=nn.Parameter(torch.zeros(1, 1, 8)), **layers), TOKENS)
    assert mentions(found, "random masking") and mentions(found, "2 of 6 tokens kept")
    assert found[-2:] == ["concat learned token ×4", "unshuffle"]


@pytest.mark.parametrize("is_random", [True, False])
def test_an_order_that_the_model_computes_is_no_masking(is_random):
    def formula(f, x):
        scores = f.normal((2, 6)) if is_random else f.linear(x, 1)[..., 0]
        return jnp.take_along_axis(f.linear(x, 8), jnp.argsort(scores, 1)[:, :2, None], 1)

    assert mentions(in_jax(formula), "random masking") == is_random


def test_a_class_token_does_not_count_the_table_of_its_position():
    def forward(self, x):
        token = (self.cls + self.pos[:1]).expand(2, 1, -1)
        return torch.cat([token, self.embed(x) + self.pos[1:]], 1)

    weights = {"cls": torch.zeros(1, 1, 8), "pos": torch.zeros(7, 8)}
    model = net(forward, embed=nn.Linear(8, 8), **{k: nn.Parameter(w) for k, w in weights.items()})
    said = labels(modelviz.trace(model, modelviz.spec(TOKENS)))
    assert any(label.startswith("cls\nconcat class token · 8 params") for label in said)
