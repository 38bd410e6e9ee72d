"""Files the events of a run under the module calls and groups that made them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.modules import module as hooks

from modelviz.capture.calls.method_patches import MethodContext
from modelviz.capture.calls.plain_functions import OnReturn, direct_arguments, watching_functions
from modelviz.capture.calls.stack import (
    Args,
    Call,
    Kwargs,
    graph_stack,
    module_call,
    named_arguments,
)
from modelviz.capture.names import title_at
from modelviz.capture.sources import caller_source
from modelviz.capture.torch.recording.events import Source
from modelviz.capture.torch.recording.method_interception import intercept, main_method
from modelviz.capture.torch.recording.op_log import OpLog, alias
from modelviz.capture.torch.recording.op_observer import observing
from modelviz.capture.torch.recording.optimizer_steps import marking_optimizers
from modelviz.capture.torch.tensors import nests, spec_of
from modelviz.capture.torch.user_objects.registry import is_compiled, path_in
from modelviz.ir.graph import Graph, GraphKind

_INITIALIZERS = ("initialize_parameters", "reset_parameters", "_reset_parameters")


class TorchRecorder:
    def __init__(self, log: OpLog) -> None:
        self._log = log
        self._thread = threading.get_ident()

    @contextmanager
    def recording(self, title: str) -> Iterator[None]:
        has_modules = bool(self._log.registry.members)
        with (
            graph_stack.recording(self),
            intercept(self._intercept, calls=True),
            hooks.register_module_module_registration_hook(self._registered),
            hooks.register_module_buffer_registration_hook(self._registered),
            marking_optimizers(self._log),
            observing(self._log),
            nullcontext() if has_modules else watching_functions(title, self._enter_function),
        ):
            yield

    def record(self, call: Call, run: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        log = self._log
        if log.effects:
            return run(*args, **kwargs)
        with log.paused():
            given = dict(nests.arrays(named_arguments(call.function, args, kwargs)))
            call.graph.inputs = {name: spec_of(tensor) for name, tensor in given.items()}
        outer, start = log.scope, len(log.events)
        log.enter(call.graph)
        if member := log.registry.members.get(id(call.module)):
            member.scope = member.scope or log.scope
        try:
            with graph_stack.opened(call):
                result = run(*args, **kwargs)
            with log.paused():
                return self._returned(call, result, start)
        except Exception as error:
            with log.paused():
                log.fail(error, type(error).__name__, list(given.values()))
            raise
        finally:
            log.scope = outer

    def _enter_function(self, graph: Graph, arguments: Kwargs) -> OnReturn | None:
        """Opens the scope of a plain function that has just been called."""
        log, outer = self._log, self._log.scope
        if log.effects:
            return None
        with log.paused():
            graph.inputs = {k: spec_of(t) for k, t in nests.arrays(direct_arguments(arguments))}
        log.enter(graph)

        def leave(result: Any, _: object) -> None:
            with log.paused():
                self._note_outputs(graph, result)
            log.scope = outer

        return leave

    def _note_outputs(self, graph: Graph, result: Any) -> list[torch.Tensor]:
        tensors = [tensor for _, tensor in nests.arrays(result)]
        graph.outputs = tuple(map(spec_of, tensors))
        self._log.watcher.after_call(self._log.scope, tensors)
        return tensors

    def _returned(self, call: Call, result: Any, start: int) -> Any:
        """Notes a call's outputs. One that only passes tensors on gets an `identity` for each."""
        log = self._log
        tensors = self._note_outputs(call.graph, result)
        if len(log.events) > start or (call.graph.method and call.graph.kind != GraphKind.MODULE):
            return result
        twins = [alias(log.registry.stand_in(tensor)) for tensor in tensors]
        for tensor, twin, text in zip(tensors, twins, call.graph.outputs, strict=True):
            fields: dict[str, Any] = {"outputs": (text,), "source": caller_source()}
            log.flow.bind(twin, Source(log.event("identity", log.read(tensor), **fields)))
        return nests.replace(result, twins)

    def _intercept(
        self, run: Callable[..., Any], args: Args, kwargs: Kwargs, context: MethodContext
    ) -> Any:
        log, (module, name, function) = self._log, context
        if log.effects or log.initializing or graph_stack.recorder is not self:
            return run(*args, **kwargs)
        if name in _INITIALIZERS:
            log.initializing = True
            try:
                return run(*args, **kwargs)
            finally:
                log.initializing = False
        method = "" if name in ("__call__", "forward") else name
        caller = graph_stack.caller and graph_stack.caller.module
        if is_compiled(module) or (name == "forward" and caller is module and self._in_main()):
            return run(*args, **kwargs)
        if id(module) not in log.registry.members:
            if method:  # Most likely from its constructor, before it has a name or is whole.
                return run(*args, **kwargs)
            with log.paused():
                log.registry.member(module)
        if name == "__call__":
            function = main_method(module)
        path = log.registry.members[id(module)].path
        call = module_call(module, method, function, path, title_at(path, type(module).__name__))
        if call is None:
            return run(*args, **kwargs)
        result = self.record(call, run, args, kwargs)
        call.graph.type = type(module).__name__  # A lazy module has its final class by now.
        return result

    def _in_main(self) -> bool:
        return not self._log.scope.graph.method

    def _registered(self, holder: Any, name: str, value: Any) -> None:
        """Names a submodule or a buffer that is registered during the run."""
        log = self._log
        member = log.registry.members.get(id(holder))
        if value is None or member is None or threading.get_ident() != self._thread:
            return
        with log.paused():
            if isinstance(value, torch.nn.Module):
                log.registry.adopt(value, path_in(member, name), member)
            elif not any(source.event.varies for source in log.read(value)):
                log.registry.new_buffer(value, path_in(member, name))
