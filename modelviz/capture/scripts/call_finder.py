"""Watches a running script for the call to draw, and for the start of training."""

import gc
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from types import CodeType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from modelviz.capture.scripts import jax_functions, module_calls
from modelviz.capture.scripts.module_calls import framework_of, method_of, name_of
from modelviz.capture.scripts.open_calls import CallHook, OpenCall, site_of, source_of
from modelviz.capture.sources import is_installed, library_of, library_of_code
from modelviz.errors import ModelvizError

if TYPE_CHECKING:
    from modelviz.capture.request import Request
    from modelviz.capture.scripts.torch_step import Tape

_FRAMEWORKS = ("torch", "flax", "haiku", "equinox")
_ONE_PASS = "The script adds up the gradients of several passes, and one of them is drawn."
_ONLY_FIT = "On PyTorch, --step follows Keras only in `fit`. Leave it out to draw the model."


class Listener(Protocol):
    def passed_over(self, name: str, reason: str) -> None: ...

    def found(self, request: "Request", source: str) -> NoReturn:
        """Gets the call to draw, and the line that made it."""

    def trains(self, source: str) -> NoReturn:
        """Hears that the script is about to train, at this line, and that nothing was found."""

    def failed(self, error: Exception) -> NoReturn: ...


class CallFinder:
    """Finds the first call of a model, or of the one with this `name`, or the first train step."""

    def __init__(self, listener: Listener, name: str, wants_step: bool) -> None:
        self._listener, self._wants_step = listener, wants_step
        self._name = re.sub(r".*:|\(\)$|\.(__call__|forward)$", "", name.strip()).casefold()
        self._is_name_met = not self._name
        self._hook = CallHook(self._wants, self._entered, listener.failed)
        self._functions = jax_functions.FunctionFinder(self._take)
        self._has_modules = self._has_keras = self._has_found = False
        self._initializing: OpenCall | None = None
        self._awaited: OpenCall | None = None
        self._reserve: OpenCall | None = None
        """A call that was passed over, and is drawn after all if the script has no better one."""
        self._tape: Tape | None = None
        self._is_guarded = False
        self._sites: set[object] = set()

    def start(self) -> None:
        self._hook.start()

    def finish(self) -> None:
        """The script has ended."""
        self._hook.stop()
        if self._reserve or (self._tape and self._tape.has_backward and self._is_name_met):
            self._trains("")

    def _wants(self, code: CodeType) -> bool:
        library = library_of_code(code)
        is_main = code.co_name in ("__call__", "forward") or module_calls.is_torch_call(code)
        if code.co_filename.startswith("<") and code.co_filename != "<string>":  # A tool wrote it.
            return False
        if library == "keras":
            return code.co_name in ("call", "train_step")
        if not library or (library in _FRAMEWORKS and is_main):
            return True
        return jax_functions.is_gradient(code) or _is_backward(code) or _makes_optimizer(code)

    def _entered(self, call: OpenCall) -> bool:
        code, stack = call.frame.f_code, self._hook.calls.stack
        if _is_backward(code):
            self._on_backward(call)
            return True
        if _makes_optimizer(code):
            self._guard_optimizers()
            return True
        if jax_functions.is_gradient(code):
            self._hook.look_again()
            return True
        call.module = module_calls.module_in(call)
        if self._initializing or self._awaited or _is_loading_data():
            return True
        if self._wants_step and module_calls.is_keras_step(call):
            self._on_keras_step(call)
        if call.module is not None:
            self._on_module(call)
        elif not call.library:
            self._on_function(call)
        gradients = [outer for outer in stack if jax_functions.is_gradient(outer.frame.f_code)]
        if gradients and not any(_is_script(c) for c in stack[stack.index(gradients[0]) : -1]):
            self._on_loss(call, gradients[0])
        return call.module is not None or module_calls.is_torch_call(code)

    def _is_named(self, call: OpenCall, method: str | None = None) -> bool:
        names = [call.name, f"{call.frame.f_globals.get('__name__')}.{call.name}"]
        if call.module is not None:
            classes, method = (
                type(call.module).__mro__,
                method_of(call) if method is None else method,
            )
            names = [f"{c.__module__}.{c.__name__}.{method}".rstrip(".") for c in classes]
        return any(f".{name}".casefold().endswith(f".{self._name}") for name in names)

    def _on_function(self, call: OpenCall) -> None:
        if self._name and self._is_named(call):
            if module_calls.is_initializing(call):
                self._listener.passed_over(call.name, "initialisation")
            else:
                self._on_named(call)
        elif not (self._name or self._wants_step or self._has_modules) and "jax" in sys.modules:
            self._functions.entered(call)

    def _on_named(self, call: OpenCall) -> None:
        self._is_name_met = True
        if not self._wants_step:
            self._take(call)

    def _on_module(self, call: OpenCall) -> None:
        stack, is_named = self._hook.calls.stack, bool(self._name) and self._is_named(call)
        self._has_modules = True
        if method_of(call) and not is_named:
            return
        is_outermost = not any(c.module is not None and not method_of(c) for c in stack[:-1])
        is_lazy = is_outermost and not self._wants_step and module_calls.is_lazy(call.module)
        if is_lazy or module_calls.is_initializing(call):
            if is_lazy and not module_calls.is_initializing(call) and (is_named or not self._name):
                self._reserve = self._reserve or call
            self._listener.passed_over(name_of(call), "initialisation")
            self._initializing = call
            call.on_return.append(lambda _: setattr(self, "_initializing", None))
            return
        if is_named:
            self._on_named(call)
        if self._wants_step:
            self._has_keras |= framework_of(call.module) == "keras"
            if is_outermost and framework_of(call.module) == "torch.nn":
                self._on_step_module(call)
        elif self._name and not is_outermost:
            self._listener.passed_over(name_of(call), "")
        elif not module_calls.weights_of(call.module):
            if is_outermost:
                self._listener.passed_over(name_of(call), "no weights")
        else:
            self._on_weights(call, module_calls.whole_model(call, stack))

    def _on_weights(self, call: OpenCall, whole: OpenCall) -> None:
        """`whole` may be a method around the call. That is the model only if it returns arrays,
        and does not train."""
        if self._name and not (whole.module is not None and self._is_named(whole, method="")):
            return self._listener.passed_over(name_of(call), "another name")
        if whole.module is None or not method_of(whole):
            self._take(whole)

        def returned(result: Any) -> None:
            if module_calls.is_data(result):
                self._take(whole)
            self._listener.passed_over(name_of(whole), "returns no array")
            self._awaited, self._reserve = None, whole

        self._awaited, self._reserve = whole, call
        whole.on_return.append(returned)

    def _take(self, call: OpenCall) -> NoReturn:
        request = module_calls.request_for(call, self._hook.calls.stack)
        self._found(request, source_of(call.frame))

    def _found(self, request: "Request", source: str) -> NoReturn:
        """Traces apart from whatever transform or mode the script is in the middle of."""
        from modelviz.capture.scripts.isolation import apart

        self._hook.stop()
        self._has_found = True
        apart(self._listener.found, request, source)

    # Training in Keras.

    def _on_keras_step(self, call: OpenCall) -> NoReturn:
        from modelviz.capture.keras import layers, train_step

        (model, *args), source = call.args, source_of(call.frame)
        calls = (replace(call, module=part.layer) for part in layers.parts_of(("", model)))
        if not (self._is_name_met or any(self._is_named(one, method="") for one in calls)):
            self._listener.trains(source)
        self._found(train_step.request_for(model, tuple(args)), source)

    # Training in JAX.

    def _on_loss(self, loss: OpenCall, gradient: OpenCall) -> None:
        """The first function of the script's is called under a gradient."""
        if not _is_script(loss):
            return
        stack = self._hook.calls.stack
        step, source = jax_functions.step_around(stack), source_of(gradient.frame)

        def take_step(_: Any = None) -> NoReturn:
            if not self._is_name_met:
                self._listener.trains(source)
            if step is not gradient:
                self._take(step)
            request = module_calls.request_for(loss, stack)
            args = gradient.args[gradient.frame.f_code.co_argcount :]
            model, title = jax_functions.as_gradient_of(loss, gradient), request.title
            request = replace(request, model=model, args=args, kwargs=gradient.kwargs)
            self._found(replace(request, title=f"gradient of {title}"), source)

        if self._wants_step and self._is_name_met:
            take_step()
        elif self._name:
            step.on_return.append(take_step)
        else:
            loss.on_return.append(lambda result: None if result is None else self._take(loss))

    # Training in PyTorch.

    def _on_step_module(self, call: OpenCall) -> None:
        if self._tape is None:
            if not module_calls.weights_of(call.module):
                return self._listener.passed_over(name_of(call), "no weights")
            from modelviz.capture.scripts.torch_step import Tape

            self._tape = Tape()
            self._tape.__enter__()
        if self._tape.is_listening:
            site = id(call.module), site_of(call.frame)
            if self._tape.has_backward and site in self._sites:
                self._trains(source_of(call.frame))
            self._sites.add(site)
            call.on_return.append(self._tape.module_call(call.module, call.args[1:], call.kwargs))

    def _on_backward(self, call: OpenCall) -> None:
        """A script without an optimizer is training once it comes to the same line again."""
        if self._has_keras and self._tape is None:
            raise ModelvizError(_ONLY_FIT)
        if self._reserve or site_of(call.frame) in self._sites:
            self._trains(source_of(call.frame))
        self._sites.add(site_of(call.frame))

    def _guard_optimizers(self) -> None:
        from torch import enable_grad
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        def before(optimizer: Any, args: Any, kwargs: Any) -> None:
            if self._has_found:  # The step is being traced.
                return
            closure: Callable[[], Any] | None = kwargs.get("closure") or [*args, None][1]
            if closure:
                with enable_grad():
                    closure()
            try:
                self._trains(source_of(sys._getframe()), [optimizer], closure is not None)
            except Exception as error:
                self._listener.failed(error)

        if not self._is_guarded:
            self._is_guarded = bool(register_optimizer_step_pre_hook(before))

    def _trains(self, source: str, optimizers: Any = None, closure: bool = False) -> NoReturn:
        if self._reserve:
            self._take(self._reserve)
        if not (self._tape and self._tape.has_backward and self._is_name_met):
            self._listener.trains(source)
        waiting = [] if optimizers else _optimizers_with_gradients()
        request = self._tape.request(optimizers or waiting, closure)
        remark = f"{request.remark} {_ONE_PASS * bool(waiting and source)}".strip()
        self._found(replace(request, remark=remark), source)


def _is_script(call: OpenCall) -> bool:
    """Whether it may be a loss. An installed package's function only if it takes arrays."""
    if call.library or not is_installed(call.frame.f_code.co_filename):
        return not call.library or call.module is not None
    return any(jax_functions.leads_to_jax(value) or framework_of(value) for value in call.args)


def _is_backward(code: CodeType) -> bool:
    autograd = sys.modules.get("torch.autograd") if code.co_name == "backward" else None
    return code is getattr(getattr(autograd, "backward", None), "__code__", None)


def _makes_optimizer(code: CodeType) -> bool:
    return code.co_qualname == "Optimizer.__init__" and library_of(code.co_filename) == "torch"


def _is_loading_data() -> bool:
    """Whether this is a worker of a data loader, in which a module only prepares the inputs."""
    worker_info = vars(sys.modules.get("torch.utils.data", sys)).get("get_worker_info")
    return bool(worker_info and worker_info())


def _optimizers_with_gradients() -> list[Any]:
    from torch.optim import Optimizer

    found = [value for value in gc.get_objects() if issubclass(type(value), Optimizer)]
    return [
        optimizer
        for optimizer in found
        if "param_groups" in vars(optimizer)  # Else it wraps another.
        and any(p.grad is not None for group in optimizer.param_groups for p in group["params"])
    ]
