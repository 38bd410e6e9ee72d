"""Runs a model on shapes alone, under `jax.make_jaxpr`, and hands the jaxpr to the walker."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from modelviz.capture import adapters
from modelviz.capture.adapters.protocol import Variable
from modelviz.capture.calls.method_patches import patched
from modelviz.capture.calls.plain_functions import watching_functions
from modelviz.capture.calls.stack import Args, Kwargs, graph_stack, named_arguments
from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.arrays import nests, spec_of, struct_of
from modelviz.capture.jax.buffers import with_buffers
from modelviz.capture.jax.jaxpr.values import Leaf
from modelviz.capture.jax.jaxpr.walker import Walker
from modelviz.capture.jax.probing.gradient_marks import mark_gradients
from modelviz.capture.jax.probing.interpreter import with_axes
from modelviz.capture.jax.probing.plan import Plan, Planner
from modelviz.capture.jax.probing.real_values import real_values
from modelviz.capture.jax.probing.run import Run
from modelviz.capture.jax.recording.failure import Failure
from modelviz.capture.jax.recording.gradient_rules import mark_rules
from modelviz.capture.jax.recording.recorder import JaxRecorder
from modelviz.capture.jax.shardings import named_sharding, placed, result_shardings, sharding_of
from modelviz.capture.objects.iterators import refuse_iterators
from modelviz.capture.objects.reachable import held_arrays
from modelviz.capture.objects.returned_names import facts_of, returned_names
from modelviz.capture.objects.snapshot import Snapshot, seeded_generators
from modelviz.capture.parameter_names import is_in_adapter, parameters_in
from modelviz.capture.request import ModelFailure, Request, add_remark, without_outputs
from modelviz.errors import ModelvizError
from modelviz.ir.facts import HELD
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.readings import Readings
from modelviz.ir.specs import spec

_fresh = itertools.count(1)
_TRACES_KEPT = 32
"""After so many traces JAX's cache is emptied, or it would keep all of them for ever."""


Apply = Callable[[list[Any], Any, Args, Kwargs], Any]
"""`apply(variables, key, args, kwargs)` runs the model and returns its output."""


def jit_context(**keys: str) -> AbstractContextManager[Any]:
    """A context in which JAX traces jitted functions anew, and yet keeps their compiled code.

    `jax.make_user_context` is meant for this, but making one has every function compiled again.
    """
    return set_xla_metadata(**keys)


@contextmanager
def tracing(request: Request) -> Iterator["Tracer"]:
    """Records the module calls of every imported JAX-based framework, on this thread."""
    recorder, number = JaxRecorder(request.readings is not None), next(_fresh)
    versions.let_names_into_shard_map()
    if number % _TRACES_KEPT == 0:
        internals.forget_traces()
    with ExitStack() as stack:
        stack.enter_context(jit_context(modelviz_trace=str(number)))
        stack.enter_context(graph_stack.recording(recorder))
        for adapter in adapters.on_jax():
            stack.enter_context(adapter.recording(recorder))
        stack.enter_context(patched(mark_rules))
        if recorder.is_probing:
            stack.enter_context(patched(mark_gradients))
        yield (tracer := Tracer(request, recorder))
    if request.readings is not None:  # Only now, since real values must not meet the recorder.
        tracer.probe(request.readings)


def _named_inputs(request: Request) -> Kwargs:
    entry = adapters.entry(request.model)
    # Haiku's init and apply take `*args`, but declare the names of the function that they wrap.
    declared = getattr(inspect.unwrap(entry), "__signature__", None)
    if inspect.isfunction(inspect.unwrap(entry)) and isinstance(declared, inspect.Signature):
        names = [p.name for p in declared.parameters.values() if p.kind < p.VAR_POSITIONAL]
        names = names[inspect.ismethod(entry) :][: len(request.args)]
        if len({*names, *request.kwargs}) == len(request.args) + len(request.kwargs):
            return dict(zip(names, request.args, strict=True)) | request.kwargs
    return named_arguments(entry, request.args, request.kwargs)


def _unbound_axis(error: Exception) -> str:
    """JAX has no way to ask which axes a function uses, but names one that is missing."""
    match = isinstance(error, NameError) and re.search(
        r"unbound axis name: (\S+?)\.?(\s|$)", str(error)
    )
    return match[1] if match else ""


def _held_outputs(result: Any, plain: set[str]) -> list[tuple[str, Any]]:
    """The computed arrays in the objects that a model returns, where those are no pytrees."""
    found = nests.opening_objects(lambda value: bool(adapters.owner(value))).outputs(result)
    return [(name, a) for name, a in found if name not in plain and internals.is_live(a)]


class _Run(NamedTuple):
    jaxpr: Any
    result: Any
    """What the model returned, with shapes for its arrays."""
    outputs: list[tuple[str, dict[str, str]]]
    """The name and the facts of each result of the jaxpr."""
    failure: Failure | None


class Tracer:
    def __init__(self, request: Request, recorder: JaxRecorder) -> None:
        self.request, self.recorder = request, recorder
        self.closed_over: list[tuple[str, Any]] = []
        """The arrays that the model's function reaches other than as arguments, with names."""
        self._init: _Run | None = None
        self._initialize: Apply | None = None
        self._planned: tuple[Plan, list[Any]] | None = None
        self._axes: list[str] = []
        """The named axes that the model uses, and expects a pmap or vmap around it to bind."""
        named = _named_inputs(request)
        self._inputs = list(nests.arrays(named))
        direct = {id(array) for _, array in self._inputs}
        self._held = [pair for pair in held_arrays(named, jax.Array) if id(pair[1]) not in direct]
        """The inputs in plain objects. The model gets them as they are, so they are constants."""
        self._snapshot = Snapshot(jax.Array | jax.core.Tracer)
        self._snapshot.keep(request.model, adapters.entry(request.model), *named.values())
        refuse_iterators(request.model, named, self._snapshot.values())
        for name, array in self._inputs:
            if any(map(versions.is_symbolic, array.shape)):
                raise ModelvizError(
                    f"{name} has the symbolic shape {array.shape}, and a trace needs numbers. "
                    "To name an axis, give it a size too: modelviz.spec('f32[B=8,784]')."
                )

    def shapes(self, init: Callable[[Any, Args, Kwargs], Any]) -> Any:
        """What `init(key, args, kwargs)` returns, with ShapeDtypeStructs for its arrays."""
        self._initialize = lambda _, *rest: init(*rest)
        run = self._run(self._initialize, ())
        structs = (struct for _, struct in nests.outputs(run.result))
        result = nests.replace(run.result, map(placed, structs, result_shardings(run.jaxpr)))
        self._init = run._replace(result=result)
        return self._init.result

    def graph(self, apply: Apply, variables: Sequence[Variable] = ()) -> Graph:
        return self._walk(self._run(apply, variables), variables)

    def probe(self, readings: Readings) -> None:
        """Runs what `graph` has traced on real values. It makes the weights that `shapes` gave."""
        assert self._planned
        plan, variables = self._planned
        inputs = [array for _, array in self._inputs]
        arrays, readings.made_up = real_values(plan, variables, inputs, self._initial_values)
        Run(plan, arrays, self._axes).fill(readings)

    def _initial_values(self, key: Any, inputs: list[Any]) -> dict[int, Any]:
        if not (self._init and (initialize := self._initialize)):
            return {}
        args, kwargs = nests.replace((self.request.args, self.request.kwargs), inputs)

        def arrays() -> list[Any]:
            return [array for _, array in nests.arrays(initialize([], key, args, kwargs))]

        try:
            with seeded_generators():
                made = with_axes(arrays, self._axes)()
        finally:
            self._snapshot.restore()
        shapes = (id(shape) for _, shape in nests.arrays(self._init.result))
        return dict(zip(shapes, made, strict=True))

    def _run(self, apply: Apply, variables: Sequence[Variable]) -> _Run:
        run = self._attempt(apply, variables)
        while run.failure and (axis := _unbound_axis(run.failure.error)) and axis not in self._axes:
            self._axes.append(axis)
            run = self._attempt(apply, variables)
        if run.failure is None:
            return run
        error = run.failure.error
        is_retried = any(adapter.retries_after(error) for adapter in adapters.on_jax())
        if run.failure.is_enclosed and not is_retried:  # A jit or scan takes its ops with it.
            with self.recorder.opening(run.failure):
                again = self._attempt(apply, variables)
            if again.failure and type(again.failure.error) is type(error):
                run = again
        raise ModelFailure(error, self._walk(run, variables))

    def _attempt(self, apply: Apply, variables: Sequence[Variable]) -> _Run:
        title = self.request.title
        run = _Run(None, None, [], None)

        def traced(values: list[Any], key: Any, inputs: list[Any]) -> list[Any]:
            nonlocal run
            args, kwargs = nests.replace((self.request.args, self.request.kwargs), inputs)
            try:
                with seeded_generators(), watching_functions(title, self.recorder.enter_function):
                    result = apply(values, key, args, kwargs)
            except Exception as error:  # Caught here, it leaves a jaxpr of the ops so far.
                self.recorder.fail(error, "", [])
                run = run._replace(failure=self.recorder.failure)
                return []
            plain = [*nests.outputs(result)]
            shapes = nests.replace(result, (struct_of(array) for _, array in plain))
            held = _held_outputs(result, {name for name, _ in plain})
            names = returned_names(adapters.entry(self.request.model), result)
            outputs = [(name, facts_of(name, names)) for name, _ in plain]
            outputs += [(name, {HELD: "yes"}) for name, _ in held]
            run = run._replace(result=shapes, outputs=outputs)
            return [array for _, array in plain + held]

        try:
            jaxpr = jax.make_jaxpr(traced, axis_env=[(axis, 1) for axis in self._axes])(
                [struct_of(variable.array) for variable in variables],
                struct_of(spec("key")),
                [struct_of(array) for _, array in self._inputs],
            )
        finally:
            self._snapshot.restore()
        return run._replace(jaxpr=jaxpr)

    def _walk(self, run: _Run, variables: Sequence[Variable]) -> Graph:
        named = [(v.name, v.kind) for v in variables] + [("key", NodeKind.CONST)]
        params = parameters_in(self._inputs + self._held, spec_of, graph_stack.has_modules)
        for name, _ in self._inputs:
            named.append((name, NodeKind.PARAM if name in params else NodeKind.INPUT))
        leaves = [Leaf(*pair, aval) for pair, aval in zip(named, run.jaxpr.in_avals, strict=True)]
        arrays = [variable.array for variable in variables]
        if self._init and not run.failure:
            made = [array for _, array in nests.arrays(self._init.result)]
            variables = with_buffers(variables, self._init.jaxpr, made)
        for leaf, variable in zip(leaves, variables, strict=False):
            leaf.settled = leaf.kind != NodeKind.CONST
            leaf.array = variable.array if variable.is_fixed else None
            leaf.partition_spec, leaf.is_frozen = variable.partition_spec, variable.is_frozen
        for leaf, array in zip(leaves, [*arrays, None, *(a for _, a in self._inputs)], strict=True):
            leaf.sharding = sharding_of(named_sharding(array), spec_of(leaf.aval))
        walker_class = Planner if self.recorder.is_probing else Walker
        walker = walker_class(self.request.title, self.recorder, leaves)
        if not graph_stack.has_modules:
            closed = parameters_in(self.closed_over, spec_of, has_modules=False)
            params.update(
                closed if all(map(is_in_adapter, params)) else filter(is_in_adapter, closed)
            )
        walker.leaves.name_constants(self._held, NodeKind.INPUT)
        weights = (pair for pair in self.closed_over + self._held if pair[0] in params)
        walker.leaves.name_constants(weights, NodeKind.PARAM)
        for sentence in () if run.outputs else without_outputs(run.result):
            add_remark(walker.builder.root, sentence)
        walker.builder.root.made_with = f"jax {jax.__version__}"
        for axis in self._axes:
            sentence = f"No pmap or vmap binds the axis {axis!r}, so it is drawn with size 1."
            add_remark(walker.builder.root, sentence)
        graph = self.recorder.paths.settle(walker.walk(run.jaxpr, run.outputs, run.failure))
        self._planned = (walker.plan(), arrays) if isinstance(walker, Planner) else None
        return graph
