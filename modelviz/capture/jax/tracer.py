"""Runs a model on shapes alone, under `jax.make_jaxpr`, and hands the jaxpr to the walker."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from modelviz.capture import adapters
from modelviz.capture.adapters.protocol import Variable
from modelviz.capture.calls.plain_functions import watching_functions
from modelviz.capture.calls.stack import Args, Kwargs, graph_stack, named_arguments
from modelviz.capture.jax import internals
from modelviz.capture.jax.arrays import nests, spec_of, struct_of
from modelviz.capture.jax.jaxpr.values import Leaf
from modelviz.capture.jax.jaxpr.walker import Walker
from modelviz.capture.jax.recording.failure import Failure
from modelviz.capture.jax.recording.recorder import JaxRecorder
from modelviz.capture.request import ModelFailure, Request, add_remark
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.parameter_names import parameters_in
from modelviz.ir.specs import spec

_fresh = itertools.count(1)
_TRACES_KEPT = 32
"""After so many traces JAX's cache is emptied, or it would keep all of them for ever."""
_LARGEST_BUFFER = 1 << 25
"""Bytes: enough for a table of distances between 2,048 positions."""


Apply = Callable[[list[Any], Any, Args, Kwargs], Any]
"""`apply(variables, key, args, kwargs)` runs the model and returns its output."""


def with_buffers(variables: Sequence[Variable], jaxpr: Any, results: list[Any]) -> list[Variable]:
    """Gives small fixed buffers their values. `jaxpr` builds a model, and returns `results`.

    The compiler drops all that the buffers do not need, so no weight is made.
    """
    places = {id(array): place for place, array in enumerate(results)}
    wanted = [
        places[id(v.array)]
        for v in variables
        if v.is_fixed and id(v.array) in places and spec_of(v.array).nbytes <= _LARGEST_BUFFER
    ]

    def build() -> dict[int, Any]:
        given = [jax.numpy.zeros(aval.shape, aval.dtype) for aval in jaxpr.in_avals]
        made = core.jaxpr_as_fun(jaxpr)(*given)
        return {place: made[place] for place in wanted}

    try:
        found = jax.jit(build)() if wanted else {}
    except Exception:  # The values only serve a diff, which says so if they are unknown.
        found = {}
    return [v._replace(array=found.get(places.get(id(v.array), -1), v.array)) for v in variables]


def jit_context(**keys: str) -> AbstractContextManager[Any]:
    """A context in which JAX traces jitted functions anew, and yet keeps their compiled code.

    `jax.make_user_context` is meant for this, but making one has every function compiled again.
    """
    return set_xla_metadata(**keys)


@contextmanager
def tracing(request: Request) -> Iterator["Tracer"]:
    """Records the module calls of every imported JAX-based framework, on this thread."""
    recorder, number = JaxRecorder(), next(_fresh)
    if number % _TRACES_KEPT == 0:
        internals.forget_traces()
    with ExitStack() as stack:
        stack.enter_context(jit_context(modelviz_trace=str(number)))
        stack.enter_context(graph_stack.recording(recorder))
        for adapter in adapters.on_jax():
            stack.enter_context(adapter.recording(recorder))
        yield Tracer(request, recorder)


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


class _Run(NamedTuple):
    jaxpr: Any
    result: Any
    failure: Failure | None


class Tracer:
    def __init__(self, request: Request, recorder: JaxRecorder) -> None:
        self.request, self.recorder = request, recorder
        self.closed_over: list[tuple[str, Any]] = []
        """The arrays that the model's function reaches other than as arguments, with names."""
        self._init: _Run | None = None
        self._axes: list[str] = []
        """The named axes that the model uses, and expects a pmap or vmap around it to bind."""
        self._inputs = list(nests.arrays(_named_inputs(request)))
        for name, array in self._inputs:
            if any(map(jax.export.is_symbolic_dim, array.shape)):
                raise ModelvizError(
                    f"{name} has the symbolic shape {array.shape}, and a trace needs numbers. "
                    "To name an axis, give it a size too: modelviz.spec('f32[B=8,784]')."
                )

    def shapes(self, init: Callable[[Any, Args, Kwargs], Any]) -> Any:
        """What `init(key, args, kwargs)` returns, with ShapeDtypeStructs for its arrays."""
        self._init = self._run(lambda _, *rest: init(*rest), ())
        return self._init.result

    def graph(self, apply: Apply, variables: Sequence[Variable] = ()) -> Graph:
        return self._walk(self._run(apply, variables), variables)

    def _run(self, apply: Apply, variables: Sequence[Variable]) -> _Run:
        run = self._attempt(apply, variables)
        while run.failure and (axis := _unbound_axis(run.failure.error)) and axis not in self._axes:
            self._axes.append(axis)
            run = self._attempt(apply, variables)
        if run.failure is None:
            return run
        error = run.failure.error
        rescued = any(adapter.rescues(error) for adapter in adapters.on_jax())
        if run.failure.is_enclosed and not rescued:  # A jit or scan takes its ops with it.
            with self.recorder.opening(run.failure):
                again = self._attempt(apply, variables)
            if again.failure and type(again.failure.error) is type(error):
                run = again
        raise ModelFailure(error, self._walk(run, variables))

    def _attempt(self, apply: Apply, variables: Sequence[Variable]) -> _Run:
        outcome: list[Any] = [None, None]

        def traced(values: list[Any], key: Any, inputs: list[Any]) -> list[Any]:
            args, kwargs = nests.replace((self.request.args, self.request.kwargs), inputs)
            try:
                with watching_functions(self.request.title, self.recorder.enter_function):
                    result = apply(values, key, args, kwargs)
            except Exception as error:  # Caught here, it leaves a jaxpr of the ops so far.
                self.recorder.fail(error, "", [])
                outcome[1] = self.recorder.failure
                return []
            arrays = [array for _, array in nests.arrays(result)]
            outcome[0] = nests.replace(result, map(struct_of, arrays))
            return arrays

        jaxpr = jax.make_jaxpr(traced, axis_env=[(axis, 1) for axis in self._axes])(
            [struct_of(variable.array) for variable in variables],
            struct_of(spec("key")),
            [struct_of(array) for _, array in self._inputs],
        )
        return _Run(jaxpr, *outcome)

    def _walk(self, run: _Run, variables: Sequence[Variable]) -> Graph:
        named = [(v.name, v.kind) for v in variables] + [("key", NodeKind.CONST)]
        params = parameters_in(self._inputs, spec_of, graph_stack.has_modules)
        for name, _ in self._inputs:
            named.append((name, NodeKind.PARAM if name in params else NodeKind.INPUT))
        leaves = [Leaf(*pair, aval) for pair, aval in zip(named, run.jaxpr.in_avals, strict=True)]
        if self._init and not run.failure:
            made = [array for _, array in nests.arrays(self._init.result)]
            variables = with_buffers(variables, self._init.jaxpr, made)
        for leaf, variable in zip(leaves, variables, strict=False):
            leaf.settled = leaf.kind != NodeKind.CONST
            leaf.array = variable.array if variable.is_fixed else None
        outputs = [name for name, _ in nests.outputs(run.result)]
        walker = Walker(self.request.title, self.recorder, leaves)
        if not params and not graph_stack.has_modules:
            params = parameters_in(self.closed_over, spec_of, has_modules=False)
            walker.leaves.add_weights(pair for pair in self.closed_over if pair[0] in params)
        walker.builder.root.made_with = f"jax {jax.__version__}"
        for axis in self._axes:
            sentence = f"No pmap or vmap binds the axis {axis!r}, so it is drawn with size 1."
            add_remark(walker.builder.root, sentence)
        return self.recorder.paths.settle(walker.walk(run.jaxpr, outputs, run.failure))
