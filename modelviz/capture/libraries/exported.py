"""A `.pt2` file from `torch.export`, with the modules that it was made from."""

import warnings
from pathlib import Path
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.error_texts import gist
from modelviz.capture.libraries.common import by_name, library
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec


def request_for(file: Path, args: Args, kwargs: Kwargs) -> Request:
    """Loading runs pickled code, as importing a .py file would."""
    export = library("torch.export", file.name)
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about PyTorch's own insides.
            program = export.load(file)
            model = export.unflatten(program)
    except Exception as error:  # From a zip file, a pickle or a schema.
        raise ModelvizError(
            f"Cannot load {file.name}: {gist(error)}\nIt must come from torch.export.save. If it "
            "has custom ops, draw a function in a .py file that registers them and loads it."
        ) from error
    names, declared = _declared_inputs(program)
    given = by_name(file.stem, list(declared), args, kwargs)
    for name, value in given.items():
        _check(f"{file.name} was exported with {name}", declared[name], value)
    _restore_classes(model, program)
    _take_keywords(model, names)
    return Request(model, (), _examples(declared) | given, file.stem)


def _declared_inputs(program: Any) -> tuple[list[str], Kwargs]:
    """The names of the positional inputs; and all inputs, with fake tensors for their arrays."""
    signature = program.module_call_graph[0].signature
    placeholders = (node for node in program.graph.nodes if node.op == "placeholder")
    specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
    leaves = [node.meta["val"] for node, spec in specs if spec.kind.name == "USER_INPUT"]
    positional, keywords = signature.in_spec.unflatten(leaves)
    names = (signature.forward_arg_names or [])[: len(positional)]
    names += [f"input_{index}" for index in range(len(names), len(positional))]
    return names, dict(zip(names, positional, strict=True)) | keywords


def _examples(declared: Any) -> Any:
    """A dynamic size is as it was in the example that the model was exported with."""
    from modelviz.capture.torch.tensors import nests

    tensors = [tensor for _, tensor in nests.arrays(declared)]
    sizes = ([n if type(n) is int else n.node.hint for n in tensor.shape] for tensor in tensors)
    return nests.replace(declared, map(Spec, sizes, (tensor.dtype for tensor in tensors)))


def _check(fact: str, declared: Any, given: Any) -> None:
    """The graph has its fixed sizes and values written into it, and would not notice others."""
    if hasattr(declared, "shape"):
        shape = getattr(given, "shape", None)
        pairs = zip(declared.shape, shape or (), strict=False)
        fits = shape is not None and len(shape) == len(declared.shape)
        if not fits or any(type(fixed) is int and fixed != size for fixed, size in pairs):
            sizes = ",".join(str(n) if type(n) is int else "any" for n in declared.shape)
            raise ModelvizError(f"{fact} of shape [{sizes}]. Give that, or export it again.")
    elif isinstance(declared, dict | list | tuple):
        keys = list(declared) if isinstance(declared, dict) else list(range(len(declared)))
        if not isinstance(given, dict | list) or len(given) != len(keys):
            raise ModelvizError(f"{fact} holding {keys}. Give each of those.")
        for key in keys:
            part = given.get(key) if isinstance(given, dict) else given[key]
            _check(f"{fact}.{key}", declared[key], part)
    elif given != declared:
        raise ModelvizError(f"{fact}={declared!r}. Leave it out, or export it again.")


def _restore_classes(model: Any, program: Any) -> None:
    """Gives each module a class of its original's name. A second call of `a` is called `a@1`."""
    stacks = (node.meta.get("nn_module_stack") or {} for node in program.graph.nodes)
    classes = {path: name for stack in stacks for path, name in stack.values()}
    for path, module in model.named_modules():
        name = classes.get(path) or classes.get(path.partition("@")[0]) or "Module"
        module.__class__ = type(name.rpartition(".")[2], (type(module),), {})


def _take_keywords(model: Any, positional: list[str]) -> None:
    """So that the figure has the inputs' names."""
    forward = model.forward
    model.check_input_constraints = False  # That would compute with the file's own fake tensors.

    def by_keyword(_: Any, /, **inputs: Any) -> Any:
        args = [inputs.pop(name) for name in positional]
        return forward(*args, **inputs)

    type(model).forward = by_keyword
