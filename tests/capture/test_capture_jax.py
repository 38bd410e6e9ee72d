"""Plain JAX functions: names, wiring through every transform, and what tracing leaves behind."""

import collections
import dataclasses
import inspect
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import downstream, flows, named, titles
from jax import export, lax
from older import needs, shard_map

import modelviz

X, FLAG = modelviz.spec("f32[2,4]"), modelviz.spec("bool[]")


def trace(function, *args, **kwargs):
    return modelviz.trace(function, *args, **kwargs).graph


def reach(graph):
    """For each output, the inputs that have a path to it."""
    inputs = titles(graph, "input")
    return [
        "".join(name for name in inputs if flows(graph, name, output))
        for output in titles(graph, "output")
    ]


def outline(graph):
    return [(sub.title, outline(sub)) if sub.subgraphs else sub.title for sub in graph.subgraphs]


def test_inputs_and_outputs_are_named_by_signature_and_place():
    Pair = collections.namedtuple("Pair", "left right")

    @dataclasses.dataclass
    class Box:
        content: object

    def f(batch, pair, *rest, box):
        return {"sum": batch["image"] + pair.left, "more": [box.content, rest[0]], "no": None}

    graph = trace(f, {"image": X, "tags": [X]}, Pair(X, X), X, box=Box(X))
    inputs = {"batch.image", "batch.tags.0", "pair.left", "pair.right", "input", "box.content"}
    assert set(titles(graph, "input")) == inputs
    assert titles(graph, "output") == ["sum", "more.0", "more.1"]
    assert flows(graph, "box.content", "more.0")
    assert not flows(graph, "pair.right", "sum")


def test_python_values_stay_as_they_are():
    given = True, "text", 3, 0.5, None, {}, [], ()

    def model(x, *values):
        assert values == given and [*map(type, values)] == [*map(type, given)]
        return x

    graph = trace(model, X, *given)
    assert titles(graph, "input") == ["x"]


@pytest.mark.parametrize(
    "array, text",
    [
        (np.ones((2, 4)), "f32[2,4]"),
        (jnp.ones(3, jnp.bfloat16), "bf16[3]"),
        (jax.ShapeDtypeStruct((), jnp.int32), "i32[]"),
        (jax.random.key(0), "key[]"),
        (modelviz.spec("f32[1000000,1000000]"), "f32[1000000,1000000]"),
    ],
)
def test_identity_of_any_array(array, text):
    graph = trace(lambda x: x, array)
    assert {node.outputs for node in graph.nodes} == {(text,)}
    assert reach(graph) == ["x"]


def test_an_edge_knows_which_output_it_leaves():
    graph = trace(lambda x: lax.top_k(x, 2)[1], X)
    assert [edge.port for edge in graph.edges if edge.target in named(graph, "output")] == [1]


def test_constants_and_draws_are_kinds_of_their_own():
    table = np.ones((2, 4), np.float32)
    graph = trace(lambda x, key: x * table + table + jax.random.normal(key), X, jax.random.key(0))
    assert titles(graph, "const") == ["constant"]
    assert titles(graph, "random") == ["random_bits"]
    assert graph.params == 0


@pytest.mark.parametrize(
    "name, count",
    [("params", 8), ("params.w", 8), ("weights.w", 8), ("state.params.w", 8), ("weights", 0)],
)
def test_an_argument_named_for_parameters_holds_them(name, count):
    argument, *keys = name.split(".")
    value = X
    for key in reversed(keys):
        value = {key: value}
    assert trace(lambda **given: jax.tree.leaves(given), **{argument: value}).params == count


def test_each_op_knows_its_line_and_its_library_function():
    def f(x):
        x = jax.nn.softmax(x)
        return jax.jit(lambda x: jax.nn.relu(x))(x)

    line = inspect.getsourcelines(f)[1]
    ops = {(node.call, node.source) for node in trace(f, X).all_nodes() if node.kind == "op"}
    here = os.path.basename(__file__)
    assert ops == {("softmax", f"{here}:{line + 1}"), ("relu", f"{here}:{line + 2}")}


def test_named_scopes_get_a_subgraph_for_each_use():
    @jax.jit
    def f(x):
        with jax.named_scope("outer"), jax.named_scope("inner"):
            return jnp.einsum("ab,cb->ac", x, x) @ x

    assert outline(trace(lambda x: f(f(x)), X)) == [("f", [("outer", ["inner"])])] * 2


def custom_jvp(f):
    wrapped = jax.custom_jvp(f)
    wrapped.defjvp(lambda primals, tangents: jax.jvp(f, primals, tangents))
    return wrapped


def custom_vjp(f):
    wrapped = jax.custom_vjp(f)
    wrapped.defvjp(lambda *args: jax.vjp(f, *args), lambda back, g: back(g))
    return wrapped


def sharded(f):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d")
    split = jax.sharding.PartitionSpec("d")
    return shard_map(f, mesh=mesh, in_specs=split, out_specs=split)


def test_a_shard_map_tells_its_placements_and_its_collectives():
    mesh, P = jax.sharding.Mesh(jax.devices()[:1], "d"), jax.sharding.PartitionSpec
    f = shard_map(
        lambda x, w: lax.psum(x * w, "d"), mesh=mesh, in_specs=(P("d"), P()), out_specs=P()
    )
    graph = trace(f, X, X)
    assert next(n for n in graph.nodes if n.title == "x").sharding.placement == "P('d', None)"
    assert [n.collective for n in graph.all_nodes() if n.collective] == ["all-reduce"]


TRANSFORMS = {
    "jit": jax.jit,
    "inline": lambda f: jax.jit(f, inline=True),
    "vmap": jax.vmap,
    "remat": jax.checkpoint,
    "custom_jvp": custom_jvp,
    "custom_vjp": custom_vjp,
    "shard_map": sharded,
    "pmap": lambda f: lambda a, b: jax.pmap(f)(a[None], b[None]),
    "map": lambda f: lambda a, b: lax.map(lambda pair: f(*pair), (a, b)),
    "fori_loop": lambda f: lambda a, b: lax.fori_loop(0, 3, lambda _, c: f(*c), (a, b)),
    "barrier": lambda f: lambda a, b: f(*lax.optimization_barrier((a, b))),
    "device_put": lambda f: lambda a, b: f(*jax.device_put((a * 2, b * 2))),
    "vjp": lambda f: lambda a, b: jax.vjp(f, a, b)[1]((a, b)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_keeps_two_streams_apart(name):
    def streams(a, b):
        return jnp.tanh(a), jnp.exp(b)

    graph = trace(lambda a, b: TRANSFORMS[name](streams)(a, b), X, X)
    assert reach(graph) == ["a", "b"]
    assert (titles(graph).count("tanh"), titles(graph).count("exp")) == (1, 1)


def test_a_scan_has_its_body_once_with_length_and_carry():
    def f(a, b, c, d):
        def body(carry, x):
            first, second, unused = carry
            return (second, jnp.tanh(first), unused), x * 2

        return lax.scan(body, (a, b, c), d)

    graph = trace(f, X, X, X, modelviz.spec("f32[7]"))
    [scan] = graph.subgraphs
    assert (scan.type, scan.repeat) == ("scan", 7)
    assert titles(scan) == ["carry", "carry", "tanh", "mul"]
    assert [edge.loop for edge in graph.all_edges() if edge.loop] == [scan.id] * 2
    assert reach(graph) == ["ab", "ab", "c", "d"]


@pytest.mark.parametrize("length, expected", [(0, ["a", "b"]), (1, ["b", "a"]), (2, ["ab", "ab"])])
def test_a_short_scan_has_no_round_to_loop_into(length, expected):
    def f(a, b):
        return lax.scan(lambda c, _: ((c[1] * 2, c[0] * 2), None), (a, b), length=length)[0]

    assert reach(trace(f, X, X)) == expected


def test_a_cond_shows_its_branches():
    def f(p, a, b):
        return lax.cond(p, lambda: (jnp.sin(a), b), lambda: (jnp.cos(a), b))

    graph = trace(f, FLAG, X, X)
    assert outline(graph) == [("cond", ["false", "true"])]
    assert [titles(branch) for branch in graph.subgraphs[0].subgraphs] == [["cos"], ["sin"]]
    assert reach(graph) == ["pa", "b"]


@pytest.mark.parametrize("count", [2, 3])
def test_a_switch_numbers_its_cases(count):
    graph = trace(lambda i, x: lax.switch(i, [jnp.sin] * count, x), modelviz.spec("i32[]"), X)
    assert outline(graph) == [("cond", [f"case {i}" for i in range(count)])]


def test_a_while_loop_shows_its_body_and_condition():
    def f(a, b, c):
        return lax.while_loop(
            lambda v: v[0].sum() < 9, lambda v: (v[0] * 2, -v[1], v[2]), (a, b, c)
        )

    graph = trace(f, X, X, X)
    assert outline(graph) == [("while", ["condition"])]
    assert reach(graph) == ["a", "ab", "c"]


def test_a_loop_inside_a_library_function_is_not_the_models():
    graph = trace(lambda a, b: jnp.searchsorted(a.ravel(), b), X, X)
    assert outline(graph) == []
    assert reach(graph) == ["ab"]


def test_each_gradient_has_its_own_backward_pass():
    grad = jax.grad(lambda x: jnp.sin(x).sum())
    assert outline(trace(lambda x: grad(grad(x)), X)) == ["backward", "backward"]


@needs("jax", "0.8")
def test_a_ref_is_read_as_it_was_last_written():
    def f(a, b):
        ref = jax.new_ref(a)
        before = ref[...]
        jax.jit(lambda: jax.ref.addupdate(ref, ..., b))()
        return before, ref[...]

    assert reach(trace(f, X, X)) == ["a", "ab"]


@needs("jax", "0.8")
def test_a_branch_does_not_see_what_another_wrote():
    def f(p, a, b):
        ref = jax.new_ref(a)

        def write():
            ref[0] = b[0]
            return a

        return lax.cond(p, lambda: ref[...], write), ref[...]

    assert reach(trace(f, FLAG, X, X)) == ["pa", "pab"]


@needs("jax", "0.8")
@pytest.mark.parametrize("steps", [lambda n: 3, lambda n: n], ids=["scan", "while"])
def test_a_write_to_a_ref_reaches_the_next_round(steps):
    def f(a, b, n):
        ref = jax.new_ref(a)

        def body(_, last):
            last = ref[...]
            ref[0] = b[0]
            return last

        return lax.fori_loop(0, steps(n), body, a)

    assert flows(trace(f, X, X, modelviz.spec("i32[]")), "b", "output")


@needs("jax", "0.8")
def test_a_ref_from_outside_is_state_and_keeps_its_value():
    total = jax.new_ref(jnp.zeros((2, 4)))

    def f(x):
        total[...] += x + 1
        return total[...]

    graph = trace(f, X)
    assert (titles(graph, "state"), reach(graph)) == (["ref"], ["x"])
    assert not total[...].any()


def test_an_unknown_primitive_is_an_ordinary_op():
    primitive = jax.extend.core.Primitive("mystery")
    primitive.def_abstract_eval(lambda x: x)
    graph = trace(lambda x: primitive.bind(x), X)
    assert (titles(graph), reach(graph)) == (["mystery"], ["x"])


def test_a_cast_of_an_input_stays_where_it_was_made():
    def f(x):
        with jax.named_scope("first"):
            x = x.astype(jnp.bfloat16)
        with jax.named_scope("second"):
            return jnp.sin(x)

    assert [titles(sub) for sub in trace(f, X).subgraphs] == [["convert_element_type"], ["sin"]]


def test_compiled_functions_stay_compiled():
    runs = []
    f = jax.jit(lambda x: runs.append(1) or jnp.sin(x))
    x = jnp.ones((2, 4))
    f(x)
    assert titles(trace(f, x)) == ["sin"]
    with pytest.raises(TypeError):
        trace(lambda x: f(x) @ x, x)
    runs.clear()
    f(x)
    assert runs == []


def test_the_first_trace_in_a_process_compiles_nothing_again():
    script = """
import jax, jax.extend, modelviz
f = jax.jit(lambda x: print("traced") or x + 1)
x = f(jax.numpy.ones(2))
modelviz.trace(jax.numpy.sin, x)
f(x)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "traced\n"


@needs("jax", "0.8")
def test_sharding_over_several_devices():
    """JAX fixes its number of devices when it starts."""
    script = """
import jax, jax.numpy as jnp, modelviz
from modelviz.ir.measure import flops_of
with jax.set_mesh(jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))):
    x = jax.device_put(jnp.ones((6, 4)), jax.P("d"))
    f = jax.shard_map(lambda x, w: x @ w, in_specs=(jax.P("d"), jax.P()), out_specs=jax.P("d"))
    graph = modelviz.trace(f, x, jnp.ones((4, 5))).graph
print(flops_of(graph).known, *(n.outputs[0] for n in graph.nodes if n.kind == "op"))
"""
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.split() == [str(2 * 6 * 4 * 5), "f32[3,5]"]


def failure(function, *args):
    with pytest.raises(Exception) as raised:
        modelviz.trace(function, *args)
    graph = raised.value.diagram.graph
    [node] = [node for node in graph.all_nodes() if node.error]
    assert node.error.startswith(type(raised.value).__name__)
    by_id = {node.id: node.title for node in graph.all_nodes()}
    return graph, node, sorted(by_id[e.source] for e in graph.all_edges() if e.target == node.id)


def mismatch(x):
    return jnp.sin(x) @ jnp.ones((3, 3))


AROUND = {
    "plain": lambda x: mismatch(x),
    "jit": jax.jit(mismatch),
    "vmap": lambda x: jax.vmap(mismatch)(x[None]),
    "grad": jax.grad(mismatch),
    "scan": lambda x: lax.scan(lambda c, _: (mismatch(c), None), x, length=1000),
    "jit of grad": jax.jit(jax.grad(mismatch)),
}
SEALED = {
    "remat": jax.checkpoint(mismatch),
    "cond": lambda x: lax.cond(jnp.bool(True), lambda: mismatch(x), lambda: x) + x[9, 9, 9],
    "while": lambda x: lax.while_loop(lambda c: c[0, 0] > 0, mismatch, x),
    "custom_vjp": custom_vjp(mismatch),
}


@pytest.mark.parametrize("name", [*AROUND, *SEALED])
def test_a_failure_has_its_call_shapes_line_and_operands(name):
    graph, node, operands = failure(lambda x: (AROUND | SEALED)[name](jnp.exp(x)), X)
    assert (node.title, node.settings["inputs"]) == ("matmul", "f32[2,4], f32[3,3]")
    assert node.source == f"test_capture_jax.py:{inspect.getsourcelines(mismatch)[1] + 1}"
    assert "contracting dimensions" in node.error
    assert node.id in downstream(graph, [n.id for n in graph.all_nodes() if n.title == "exp"])
    if name in AROUND:
        assert operands == ["broadcast_in_dim", "sin"]


def asserts(x):
    other, doubled = jnp.sin(x), x * 2
    assert doubled.ndim == 3
    return other


@pytest.mark.parametrize(
    "function, title, operands",
    [
        (lambda x: x + x.T, "add", ["transpose", "x"]),
        (lambda x: jnp.multiply(x, x.T), "multiply", ["transpose", "x"]),
        (lambda x: jnp.dot(x, x), "dot", ["x"]),
        (lambda x: x.reshape(3), "reshape", ["x"]),
        (lambda x: x[0, 0, 0], "index", ["x"]),
        (lambda x: jnp.concatenate([x, x.T]), "concatenate", ["transpose", "x"]),
        (lambda x: jnp.einsum("ab,bc", x, x), "einsum", ["x"]),
        (lambda x: jax.grad(jnp.negative)(x), "grad", ["x"]),
        (lambda x: lax.scan(lambda c, _: (c.T, None), x, length=2), "scan", ["x"]),
        (lambda x: 1 if x.sum() > 0 else 0, "TracerBoolConversionError", ["gt"]),
        (asserts, "AssertionError", ["mul"]),
    ],
)
def test_a_failure_is_titled_as_the_user_wrote_it(function, title, operands):
    _, node, found = failure(function, X)
    assert (node.title, found) == (title, operands)
    assert node.source.startswith("test_capture_jax.py:")


def test_an_error_that_the_model_catches_is_no_failure():
    def f(x):
        with pytest.raises(TypeError):
            modelviz.group(mismatch)(x)
        return x

    assert not any(node.error for node in trace(f, X).all_nodes())


def test_an_axis_that_nothing_binds_has_size_one_and_a_remark():
    def f(x):
        return jax.lax.pmean(jax.lax.psum(x, "data"), "model")

    graph = modelviz.trace(f, X).graph
    assert flows(graph, "x", "output")
    assert "'data'" in graph.remark and "'model'" in graph.remark


def test_a_symbolic_shape_is_refused_with_a_way_out():
    x = jax.ShapeDtypeStruct(export.symbolic_shape("b, 8"), jnp.float32)
    with pytest.raises(modelviz.ModelvizError, match=r"x has the symbolic shape.*B=8"):
        modelviz.trace(lambda x: x * 2, x)
