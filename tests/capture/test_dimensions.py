"""Named dimensions: an axis gets a name exactly where its size follows from one."""

import copy

import equinox as eqx
import flax.linen as linen
import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from jax_checks import import_nnx

import modelviz
from modelviz import ModelvizError, spec


def outputs(model, *texts):
    graph = modelviz.trace(model, *map(spec, texts)).graph
    return [",".join(n.outputs[0].axes) for n in graph.all_nodes() if n.kind == "output"]


def attend(project):
    """With 8 tokens of width 8, every size is 8."""

    def model(x):
        q = project(x)
        scores = q @ q.mT
        return scores, (scores @ q).reshape(-1, 8), q[:, ::2]

    return model


def in_haiku():
    return attend(lambda x: hk.Linear(8)(x))


def in_linen():
    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            return attend(linen.Dense(8))(x)

    return Net


def in_nnx():
    nnx = import_nnx()
    return attend(nnx.Linear(8, 8, rngs=nnx.Rngs(0)))


def in_equinox():
    return attend(jax.vmap(jax.vmap(eqx.nn.Linear(8, 8, key=jax.random.key(0)))))


def in_torch():
    return attend(pytest.importorskip("torch").nn.Linear(8, 8))


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("make", [in_haiku, in_linen, in_nnx, in_equinox, in_torch])
def test_a_size_that_is_equal_by_coincidence_stays_a_number(make, batch):
    assert outputs(make(), f"f32[B={batch},T=8,8]") == ["B,T,T", "B·T,8", "B,T/2,8"]


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("T+S", lambda b, t, s: t + s),
        ("T·S", lambda b, t, s: t * s),
        ("T·T", lambda b, t, s: t * t),
        ("2·T-1", lambda b, t, s: 2 * t - 1),
        ("3·B·T/4", lambda b, t, s: 3 * b * t // 4),
        ("T·S/16+1", lambda b, t, s: t * s // 16 + 1),
        ("B·(T+S)", lambda b, t, s: b * (t + s)),
        ("B·(T-1)", lambda b, t, s: b * (t - 1)),
        ("ceil(T/8)", lambda b, t, s: -(-t // 8)),
        ("12", lambda b, t, s: min(t, 20)),
        ("12", lambda b, t, s: 12),
    ],
)
def test_formulas(text, length):
    def model(x):
        return jnp.zeros(length(*x.shape)) + x.sum()

    assert outputs(model, "f32[B=1,T=12,S=12]") == [text]


def test_a_model_at_its_longest_is_tried_with_less():
    def model(x):
        return x + jnp.arange(77.0)[: x.shape[1]]

    assert outputs(model, "f32[B=2,T=77]") == ["B,T"]


def test_a_model_that_needs_its_remainders():
    def model(x):
        return x[2:].reshape(-1, 4).sum(1)[1:]

    assert outputs(model, "f32[H=14]") == ["H/4-3/2"]


def test_a_loop_over_tokens():
    def model(x):
        return jnp.stack([jnp.tanh(row) for row in x]).T

    assert outputs(model, "f32[T=3,B=3]") == ["B,T"]


def test_a_size_that_cannot_change_is_named_as_far_as_is_known():
    graph = modelviz.trace(lambda x: jnp.tanh(x) @ jnp.ones((4, 4)), spec("f32[B=4,D=4]")).graph
    named = {node.title: node.outputs[0].named_text for node in graph.all_nodes()}
    assert (named["x"], named["output"]) == ("f32[B,D]", "f32[B,4]")
    assert "another D" in graph.remark


def test_names_survive_a_file_and_are_no_change(tmp_path):
    model = in_haiku()
    diagram = modelviz.trace(model, spec("f32[B=2,T=8,8]"))
    diagram.save(tmp_path / "net.json")

    def texts(graph):
        parts = list(graph.walk())
        specs = [s for item in (*parts, *graph.all_nodes()) for s in item.outputs]
        return [s.named_text for s in (*specs, *(s for p in parts for s in p.inputs.values()))]

    for graph in (modelviz.load(tmp_path / "net.json").graph, copy.deepcopy(diagram.graph)):
        assert graph.dimensions == {"B": 2, "T": 8} and texts(graph) == texts(diagram.graph)
    assert diagram.graph.nodes[0].outputs == ("f32[2,8,8]",)
    plain = modelviz.trace(model, spec("f32[2,8,8]"))
    assert "f32[B,T,8]" not in texts(plain.graph) and not modelviz.diff(plain, diagram)


def test_one_name_has_one_size():
    with pytest.raises(ModelvizError, match="both T=2 and T=3"):
        modelviz.trace(jnp.outer, spec("f32[T=2]"), spec("f32[T=3]"))


@pytest.mark.parametrize(
    ("stride", "size", "text"),
    [(32, 100, "ceil(T/32)"), (128, 224, "ceil(T/128)"), (32, 28, "1"), (14, 224, "T/14")],
)
def test_a_fraction_must_hold_at_a_much_greater_size(stride, size, text):
    assert outputs(lambda x: x[::stride] * 2, f"f32[T={size}]") == [text]


def test_the_patches_of_a_square_and_a_class_token():
    def model(x):
        return jnp.pad(x[::16, ::16].ravel(), (1, 0))

    assert outputs(model, "f32[S=224,S=224]") == ["S·S/256+1"]
