"""Leaves notes in the jaxpr, while a model runs, of its calls and its variables.

A call runs inside a named scope of its own. A value is noted by passing it through
`checkpoint_name`, an identity that every JAX transform keeps. Scopes and marks are named by
their number in the recorder's tables.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from enum import StrEnum
from types import CodeType, FrameType
from typing import Any, NamedTuple

import jax
from jax.ad_checkpoint import checkpoint_name

from modelviz.capture.calls.plain_functions import OnReturn, call_unwatched, direct_arguments
from modelviz.capture.calls.stack import Args, Call, Kwargs, graph_stack, named_arguments
from modelviz.capture.jax import internals
from modelviz.capture.jax.arrays import nests, spec_of
from modelviz.capture.jax.recording.failure import Failure
from modelviz.capture.jax.recording.module_paths import Paths
from modelviz.ir.graph import Graph
from modelviz.ir.specs import Spec

PREFIX = "modelviz_"
UNSEEN = f"{PREFIX}unseen"


class MarkRole(StrEnum):
    """What a marked value is to the model."""

    PARAM = "param"
    STATE = "state"
    NEW_STATE = "new state"
    NEW = "new"
    """A parameter that is being created."""
    IDENTITY = "identity"
    """An array that a call returns as it got it."""
    FAILED = "failed"
    """An operand of the call that raised."""
    RESULT = "result"
    """The array of a call's that a probe measures."""
    LOSS = "loss"
    DIFFERENTIATED = "differentiated"
    GRADIENT = "gradient"
    """That of the differentiated array whose mark has the same name."""
    RULE_OPERAND = "rule operand"
    RULE_RESULT = "rule result"
    """Of one call of a function with a gradient rule, whose marks have the same name."""


FOR_PROBES = (MarkRole.RESULT, MarkRole.LOSS, MarkRole.DIFFERENTIATED, MarkRole.GRADIENT)


class Mark(NamedTuple):
    role: MarkRole
    name: str = ""


class JaxRecorder:
    def __init__(self, is_probing: bool = False) -> None:
        self.is_probing = is_probing
        self.calls: dict[str, Graph] = {}
        self.functions: dict[str, CodeType] = {}
        """The code of each plain function, by scope. A model that has modules leaves these out."""
        self.marks: dict[str, Mark] = {}
        self.framework_scopes: dict[int, tuple[Any, str]] = {}
        """By id: a scope that the framework opened, and the name of our scope for that call."""
        self.paths = Paths()
        self.failure: Failure | None = None
        self._may_have_raised: dict[FrameType, str] = {}
        self._variables: dict[int, Any] = {}
        self._failing: set[tuple[str, str]] | None = None

    def record(
        self,
        call: Call | None,
        run: Callable[..., Any],
        args: Args,
        kwargs: Kwargs,
        framework_scopes: int = 0,
    ) -> Any:
        """Runs a call in its own subgraph, or in its caller's if `call` is None.

        `framework_scopes` is how many named scopes the framework has just opened for it.
        """
        if graph_stack.recorder is not self:  # A trace within a trace.
            return run(*args, **kwargs)
        name = f"{PREFIX}{len(self.calls)}" if call else ""
        if framework_scopes:
            for scope in internals.current_scopes()[-framework_scopes:]:
                self.framework_scopes[id(scope)] = scope, name
        if call is None:
            return call_unwatched(run, args, kwargs)
        self.calls[name] = call.graph
        given = dict(nests.arrays(named_arguments(call.function, args, kwargs)))
        call.graph.inputs = {key: _spec(array) for key, array in given.items()}
        with graph_stack.opened(call), jax.named_scope(name), self._unless_failing(call.graph):
            try:
                result = run(*args, **kwargs)
            except Exception as error:
                self.fail(error, name, list(given.values()))
                raise
            returned = [array for _, array in nests.arrays(result)]
            call.graph.outputs = tuple(map(_result_spec, returned))
            # What a call only passes on would otherwise leave no trace of the call.
            old = {id(array) for array in given.values()}
            variables = {} if call.graph.method else self._variables
            marked = [
                self._mark(a, Mark(MarkRole.IDENTITY)) if id(a) in old or id(a) in variables else a
                for a in returned
            ]
            return nests.replace(result, self._with_result_marked(marked))

    def enter_function(self, graph: Graph, arguments: Kwargs) -> OnReturn:
        """Opens the scope of a plain function that has just been called."""
        name = f"{PREFIX}{len(self.calls)}"
        self.calls[name] = graph
        graph.inputs = {key: _spec(a) for key, a in nests.arrays(direct_arguments(arguments))}
        scope = ExitStack()
        scope.enter_context(jax.named_scope(name))

        def leave(result: Any, frame: FrameType) -> None:
            self._with_result_marked([array for _, array in nests.arrays(result)])
            scope.close()
            self.functions[name] = frame.f_code
            graph.outputs = tuple(_result_spec(array) for _, array in nests.arrays(result))
            if result is None:
                self._may_have_raised[frame] = name

        return leave

    def calls_around(self, failure: Failure) -> list[str]:
        """The scopes of the calls that an error has left, outermost first."""
        frames = (frame for frame, _ in traceback.walk_tb(failure.error.__traceback__))
        scopes = {*failure.scopes, *map(self._may_have_raised.get, frames)}
        return [name for name in self.calls if name in scopes]

    def mark(self, role: MarkRole, value: Any, name: str) -> Any:
        """Notes that the arrays in `value`, wherever they came from, are a parameter or state.

        Go on with the result if you can: a mark that nothing uses can be lost under `remat`.
        """
        if graph_stack.recorder is not self:
            return value
        marked = [self._mark(array, Mark(role, key)) for key, array in nests.arrays(value, name)]
        self._variables.update((id(array), array) for array in marked)
        return nests.replace(value, marked)

    def note(self, role: MarkRole, array: Any, name: str = "") -> Any:
        """Marks one array that is no variable."""
        return self._mark(array, Mark(role, name))

    def _with_result_marked(self, arrays: list[Any]) -> list[Any]:
        """For a probe, marks the first floating-point array of a call's, or else its first."""
        live = [array for array in arrays if internals.is_live(array)] if self.is_probing else []
        main = min(live, key=lambda array: "float" not in spec_of(array).dtype, default=None)
        marked = main is not None and self.note(MarkRole.RESULT, main)
        return [marked if array is main else array for array in arrays]

    def unseen(self) -> AbstractContextManager[Any]:
        """A context whose ops are not drawn, for a parameter's initializer."""
        return jax.named_scope(UNSEEN)

    def fail(self, error: Exception, scope: str, inputs: list[Any]) -> None:
        """Notes what went into a call that `error` is leaving, from the innermost call outwards."""
        if self.failure is None or self.failure.error is not error:
            self.failure = Failure.of(error, inputs)
        self.failure.scopes.append(scope)
        for value in self.failure.sources(inputs):
            self._mark(value, Mark(MarkRole.FAILED, scope))

    @contextmanager
    def opening(self, failure: Failure) -> Iterator[None]:
        """Runs the jits and loops around a failure as plain Python, so that their ops stay."""
        calls = [self.calls[scope] for scope in failure.scopes if scope]
        self._failing = {(call.path, call.method) for call in calls}
        try:
            with jax.disable_jit():
                yield
        finally:
            self._failing = None

    def _unless_failing(self, call: Graph) -> AbstractContextManager[Any]:
        """Keeps the scans in the calls that did not fail from being unrolled."""
        if self._failing is None:
            return nullcontext()
        return jax.disable_jit((call.path, call.method) in self._failing)

    def _mark(self, array: Any, mark: Mark) -> Any:
        if not isinstance(array, jax.core.Tracer) and mark.role == MarkRole.IDENTITY:
            return array
        name = f"{PREFIX}{len(self.marks)}"
        self.marks[name] = mark
        return checkpoint_name(array, name)


def _spec(array: Any) -> Spec:
    return spec_of(internals.whole_batch(array))


def _result_spec(array: Any) -> Spec:
    """Under vmap, the mapped axes come first, as they will, wherever JAX has them for now."""
    whole = _spec(array)
    if len(whole.shape) == len(array.shape):
        return whole
    return Spec((*internals.batch_sizes(array), *array.shape), whole.dtype)
