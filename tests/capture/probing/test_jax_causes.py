import inspect

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from older import shard_map

import modelviz

X = jnp.linspace(-1, 1, 16).reshape(4, 4)
PARAMS = {"w": jnp.eye(4)}


def blamed(*args):
    cause = modelviz.probe(*args).cause
    return cause and (cause["op"], cause["value"], cause["pass"])


def attend(x, gain):
    scores = jnp.where(jnp.tril(jnp.ones((4, 4), bool)), gain * x @ x.T, -jnp.inf)
    weights = jnp.exp(scores)
    return weights / weights.sum(-1, keepdims=True) @ x


def layers(x, gains):
    return jax.lax.scan(lambda x, gain: (attend(x, gain), None), x, gains)[0]


def test_a_mask_is_no_cause():
    assert blamed(layers, X, jnp.ones(3)) is None


@pytest.mark.parametrize("target", [layers, jax.jit(layers)])
def test_an_overflow_is_found_in_its_round_and_line(target):
    cause = modelviz.probe(target, X, jnp.array([1, 1, 500.0, 1])).cause
    line = inspect.getsourcelines(attend)[1] + 2
    assert (cause["op"], cause["value"], cause["round"]) == ("exp", "inf", [2])
    assert (cause["path"], cause["source"]) == ("attend", f"test_jax_causes.py:{line}")
    assert cause["operands"][0]["max"] > 89
    assert "comes from exp in attend, round 2" in cause["text"]


def either(x):
    return jax.lax.cond(x.sum() > 0, jnp.log, lambda x: jnp.sqrt(x * x), x)


def test_a_branch_that_is_not_taken_is_no_cause():
    assert blamed(jax.vmap(either), -abs(X)) is None
    assert blamed(either, -abs(X)) is None
    assert blamed(either, X + 0.5) == ("log", "nan", "forward")


def mapped(x):
    return jax.lax.map(jnp.log, x)


@pytest.mark.parametrize(
    ("target", "written"), [(either, either), (jax.vmap(either), either), (mapped, mapped)]
)
def test_a_library_function_as_a_branch_or_body_has_the_line_that_passes_it(target, written):
    line = inspect.getsourcelines(written)[1] + 1
    assert modelviz.probe(target, abs(X).at[3, 0].set(-0.1)).cause["source"].endswith(f":{line}")


def test_of_two_bad_cases_the_one_that_is_selected_is_the_cause():
    def net(x):
        return jnp.where(x > 0, jnp.log(x), jnp.sqrt(x))

    assert blamed(net, X) == ("sqrt", "nan", "forward")


def root(params, x):
    return jnp.sqrt(abs(x @ params["w"])).sum()


def guarded(params, x):
    y = x @ params["w"]
    return jnp.where(y > 0, jnp.sqrt(y), 0).sum()


def plain(params, x):
    return jnp.sqrt(x @ params["w"]).sum()


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.value_and_grad])
def test_a_nan_in_the_gradient_alone_is_of_the_backward_pass(transform):
    assert blamed(transform(root), PARAMS, X) is None
    assert blamed(transform(root), PARAMS, X.at[1].set(0)) == ("sqrt", "inf", "backward")
    assert blamed(transform(guarded), PARAMS, X) == ("sqrt", "nan", "backward")
    assert blamed(transform(plain), PARAMS, X) == ("sqrt", "nan", "forward")


def test_a_bad_input_or_weight_is_named():
    cause = modelviz.probe(root, PARAMS, X.at[0, 0].set(jnp.nan)).cause
    assert (cause["op"], cause["name"], cause["pass"]) == ("input", "x", "forward")
    net = hk.transform(lambda x: hk.Linear(4, name="head")(x))
    params = {"head": {"w": jnp.full((4, 4), jnp.inf), "b": jnp.zeros(4)}}
    cause = modelviz.probe(net.apply, params, None, X).cause
    assert (cause["op"], cause["name"], cause["path"]) == ("weight", "head/w", "head")


def test_a_weight_that_overflows_in_its_cast_blames_the_cast():
    def net(params, x):
        return x.astype("float16") @ params["w"].astype("float16")

    cause = modelviz.probe(net, {"w": 1e6 * jnp.eye(4)}, X).cause
    assert (cause["op"], cause["operands"][0]["max"]) == ("astype", 1e6)


def test_a_token_outside_its_table_is_found():
    assert blamed(lambda ids: jnp.take(X, ids, axis=0), jnp.array([1, 9]))[:2] == ("take", "nan")


def test_a_print_runs_once(capsys):
    def net(x):
        jax.debug.print("here")
        return jnp.log(x)

    assert blamed(net, X) == ("log", "nan", "forward")
    jax.effects_barrier()
    assert capsys.readouterr().out.count("here") == 1


def test_the_log_of_a_mask_masks_and_that_of_a_probability_does_not():
    def policy(x, allowed):
        return jax.nn.log_softmax(x + jnp.log(allowed))

    assert blamed(policy, X, jnp.eye(4)) is None
    assert blamed(policy, X, jnp.eye(4).at[0, 1].set(0.5)) == ("log", "inf", "forward")
    assert blamed(lambda p: p * jnp.log(p), jnp.eye(4)) == ("log", "inf", "forward")


@pytest.mark.parametrize(
    ("function", "ranges"),
    [
        (lambda x: jnp.var(x[:1], axis=0, ddof=1), [(0, 3)]),
        (lambda x: jax.nn.softmax(jnp.where(x > 3, x, -jnp.inf)), [(4, 15)]),
        (lambda x: jnp.take(x, jnp.array([1, 70])), [(0, 15), (1, 70)]),
    ],
    ids=["var", "softmax", "take"],
)
def test_the_operands_of_a_librarys_function_are_what_it_was_given(function, ranges):
    cause = modelviz.probe(function, jnp.arange(16.0).reshape(4, 4)).cause
    assert sorted((operand["min"], operand["max"]) for operand in cause["operands"]) == ranges


def test_an_op_within_a_layer_has_its_own_operands_and_not_its_neighbours():
    import flax.linen as nn

    norm = nn.BatchNorm(use_running_average=True)
    variables = norm.init(jax.random.key(0), X)
    variables["batch_stats"]["var"] *= -1
    cause = modelviz.probe(norm.apply, variables, X).cause
    assert (cause["op"], [round(operand["max"]) for operand in cause["operands"]]) == (
        "rsqrt",
        [-1],
    )


def test_a_number_that_is_nan_is_told_as_an_operand():
    cause = modelviz.probe(lambda x, scale: x * scale, X, float("nan")).cause
    assert cause["text"].endswith("its operand holds NaN.")


def test_a_cause_on_devices_is_named_or_is_said_to_lie_within():
    mesh, whole = jax.sharding.Mesh(jax.devices()[:1], ("d",)), jax.sharding.PartitionSpec()
    mapped = shard_map(
        lambda x: jnp.sin(jnp.log(-abs(x))), mesh=mesh, in_specs=whole, out_specs=whole
    )
    diagram = modelviz.probe(mapped, X)
    is_one_op = "A shard_map runs as one op" in diagram.graph.remark
    assert diagram.cause["op"] == ("shard_map" if is_one_op else "log")
