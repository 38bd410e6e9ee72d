"""PyTorch: modules, their methods, and plain functions that use either or tensors."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch

from modelviz.capture.adapters.protocol import Adapter
from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.objects.reachable import modules_behind, reached
from modelviz.capture.request import Request
from modelviz.capture.torch import run, tracer
from modelviz.capture.torch.building import without_weights
from modelviz.capture.torch.recording import method_interception
from modelviz.ir.graph import Graph

_TORCH = {"torch", "transformers"}
_JAX = {"jax", "jaxlib", "haiku", "flax", "equinox"}


class PyTorch(Adapter):
    is_built_on_jax = False

    def capture(self, request: Request) -> Graph:
        if request.readings is None:
            return tracer.capture(request)
        from modelviz.capture.torch.probing.run import probe

        return probe(request, request.readings)

    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        return method_interception.intercept(interceptor)

    def entry(self, model: Any) -> Callable[..., Any]:
        return run.entry(model)

    def build(self, make: Callable[[], Any]) -> Any:
        return without_weights.build(make)

    def owns(self, model: Any) -> bool:
        return run.module_of(model) is not None

    def traces_function(self, request: Request) -> bool:
        """Goes by tensors in the inputs, else by what the function names or its file imports."""
        inputs = {"": (request.args, request.kwargs)}
        given = _packages(inputs)
        # A JAX module's `jax.nn` may seem to name the `nn` that its file has from PyTorch.
        objects = (isinstance(v, torch.Tensor | torch.nn.Module) for _, v in reached(inputs))
        if "torch" in given and (not given & _JAX or any(objects)):
            return True
        named = given | _packages({"": request.model})
        if not named & (_JAX | _TORCH):
            beside = getattr(request.model, "__globals__", {}).values()
            named = {
                value.__name__.partition(".")[0] for value in beside if inspect.ismodule(value)
            }
        return not named & _JAX and (bool(named & _TORCH) or "jax" not in sys.modules)

    def example_inputs(self, model: Any) -> Any:
        """Lightning's convention, then those of Diffusers and Transformers."""
        example = getattr(model, "example_input_array", None)
        diffusers = sys.modules.get("diffusers")
        if example is None and isinstance(model, getattr(diffusers, "ModelMixin", ())):
            from modelviz.capture.libraries import diffusion_inputs

            example = diffusion_inputs.inputs_for(model, {})
        if example is None and "transformers" in sys.modules:
            from modelviz.capture.libraries.huggingface_inputs import inputs_for

            example = inputs_for(model)
        if example is None:
            example = getattr(model, "dummy_inputs", None)
        return dict(example) if isinstance(example, Mapping) else example


ADAPTER = PyTorch()


def _packages(named: dict[str, Any]) -> set[str]:
    return {name.partition(".")[0] for name in modules_behind(named)}
