"""Real weights and inputs for a model that has only their shapes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from modelviz.capture.libraries.huggingface import Factory
from modelviz.capture.probing.made_up import Loaded, made_up
from modelviz.capture.probing.memory_limit import refuse_if_too_large
from modelviz.capture.request import Request
from modelviz.capture.torch.probing.live import seeded_accelerator
from modelviz.capture.torch.probing.new_weights import Draws, built
from modelviz.capture.torch.run import arguments_of, module_of, seeded
from modelviz.capture.torch.tensors import dtype_of, nests
from modelviz.capture.torch.tracer import lacks_values, on_shapes
from modelviz.ir.graph import Graph
from modelviz.ir.readings import WEIGHTS, Readings
from modelviz.ir.specs import Spec


def with_values(request: Request, readings: Readings) -> tuple[Request, Draws]:
    """The request with tensors for its specs, and with a model that has weights if it can."""
    module, draws = module_of(request.model), Draws()
    arrays = list(nests.arrays(arguments_of(request)))
    is_blank = module is not None and lacks_values(module)
    factory = request.factory
    if not (factory or is_blank or any(_is_blank(array) for _, array in arrays)):
        return request, draws
    shapes = on_shapes(replace(request, readings=None)).graph
    refuse_if_too_large(shapes, has_weights=module is not None and not is_blank)
    if factory:
        with seeded(), seeded_accelerator():
            model = built(factory.pretrained if isinstance(factory, Factory) else factory, draws)
        request = replace(request, model=model) if callable(model) else request
        module = module_of(request.model)
    parameters = () if module is None else module.parameters()
    device = next((p.device for p in parameters if not p.is_meta), torch.device("cpu"))
    tensors = [_tensor(name, a, shapes, device) if _is_blank(a) else a for name, a in arrays]
    weights = {name for node in shapes.all_nodes() for name in node.weights}
    names = (name for name, a in arrays if _is_blank(a) and not isinstance(a, Loaded))
    readings.made_up += dict.fromkeys(WEIGHTS if name in weights else name for name in names)
    args, kwargs = nests.replace((request.args, request.kwargs), tensors)
    return replace(request, args=args, kwargs=kwargs), draws


def _is_blank(array: Any) -> bool:
    return isinstance(array, Spec) or (array.is_meta and not isinstance(array, torch.nn.Parameter))


def _tensor(name: str, array: Any, shapes: Graph, device: torch.device) -> torch.Tensor:
    spec = array if isinstance(array, Spec) else Spec(array.shape, array.dtype)
    dtype, values = dtype_of(spec), made_up(name, spec, shapes)
    values = values.astype(np.float32) if values.dtype.name == "bfloat16" else values
    tensor = torch.tensor(values, device=device).to(dtype)
    return tensor.requires_grad_(getattr(array, "requires_grad", False))
