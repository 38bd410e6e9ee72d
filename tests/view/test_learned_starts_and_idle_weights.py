"""What a figure says where a table starts a stack off, or a module holds weights that are idle."""

from drawn import labels
from torch_models import net, nn, torch
from twins import hk, jax, jnp

import modelviz
from modelviz import spec


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.q, self.k, self.v = nn.LayerNorm(8), *(nn.Linear(8, 8) for _ in "qkv")

    def forward(self, latents, x):
        operands = self.q(self.norm(latents)), self.k(x), self.v(x)
        return latents + nn.functional.scaled_dot_product_attention(*operands)


def resampler():
    def forward(self, x):
        latents = self.latents.expand(2, -1, -1)
        for layer in self.layers:
            latents = layer(latents, x)
        return latents

    layers = nn.ModuleList(Reader() for _ in range(4))
    model = net(forward, latents=nn.Parameter(torch.zeros(4, 8)), layers=layers)
    return modelviz.trace(model, spec("f32[2,6,8]"))


def test_the_loop_of_a_stack_is_drawn_if_the_data_is_not_what_it_carries():
    assert "dashed: next copy" in resampler().to_svg()


def test_a_port_has_the_shape_that_a_broadcast_gives():
    diagram = resampler().view(edits={"edit": [{"match": "Reader", "show": "panel"}]})
    shapes = {box.shape for box in diagram._view.panels[1].content.boxes()}
    assert "[2, 4, 8]" in shapes and "[4, 8]" not in shapes


def test_learned_queries_are_no_weight_of_the_attention_that_reads_them():
    def forward(self, x):
        queries = self.queries.expand(2, -1, -1)
        return queries + self.attend(queries, x, x)[0]

    attend = nn.MultiheadAttention(8, 2, batch_first=True)
    model = net(forward, queries=nn.Parameter(torch.zeros(4, 8)), attend=attend)
    said = str(labels(modelviz.trace(model, spec("f32[2,6,8]"))))
    assert "288 params" in said and "tied" not in said


def test_a_closed_module_says_how_many_of_its_weights_are_idle():
    inner = nn.Sequential(nn.Linear(8, 64), nn.Linear(64, 8))
    head = net(lambda self, x: self.inner(x), inner=inner, spare=nn.Linear(8, 100))
    diagram = modelviz.trace(net(lambda self, x: self.head(x) + x, head=head), spec("f32[2,8]"))
    assert "900 not used" in str(labels(diagram.view(collapse="head")))


def test_the_width_of_a_layer_that_reads_a_scanned_sequence():
    def model(xs):
        w = hk.get_parameter("w", (8, 64), init=jnp.zeros)
        return jax.lax.scan(lambda total, x: (total + x @ w, None), jnp.zeros((2, 64)), xs)[0]

    assert "Linear 64" in modelviz.trace(hk.transform(model), spec("f32[4,2,8]")).to_svg()


def test_a_product_that_nothing_reads_says_so():
    def forward(self, x):
        h = self.first(x)
        _ = h @ h.mT
        return h

    diagram = modelviz.trace(net(forward, first=nn.Linear(8, 4)), spec("f32[2,6,8]"))
    assert "leads to no output" in str(labels(diagram))


def test_a_layer_whose_derivative_is_used_is_not_idle():
    model = hk.without_apply_rng(
        hk.transform(lambda x: hk.nets.MLP([16, 1], activation=jnp.tanh)(x))
    )
    params = model.init(jax.random.key(0), jnp.zeros((2, 8)))
    force = jax.grad(lambda params, x: model.apply(params, x)[0, 0], argnums=1)
    assert "leads to no output" not in str(labels(modelviz.trace(force, params, spec("f32[2,8]"))))
