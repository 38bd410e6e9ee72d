"""The one rule for which arrays are parameters, and which state is learned.

A framework's modules say which arrays are their parameters. A plain function has only the names
of its arguments and of their keys, which together give names such as `params.layers.0.w`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from modelviz.ir.specs import Spec

_DECLARED = re.compile(r"((train_?)?state\.)?param(eter)?s(\.|$)|weights\.")
_CONTAINER = re.compile(r"p|ws?|theta|variables|(\w+_)?(params|weights)(_\w+)?", re.IGNORECASE)
_WEIGHT = re.compile(
    r"[wb][qkvo]?\d*|[wb]_\w+|\w+_[wb]|g|gamma|beta|wte|wpe"
    r"|(\w+_)?(weight|bias|kernel|scale|proj|embed|embedding)s?\d*",
    re.IGNORECASE,
)
_LONE_WEIGHT = re.compile(
    r"[wb](_?[qkvo]|\d+|_in|_out)|w_\w+|wte|wpe|(lm_|out_)?(proj|head)(_[wb]|_weight|_bias)?"
    r"|((tok|token|word|pos|position|positional)_|un)emb(ed|edding)?s?|embed|embedding",
    re.IGNORECASE,
)
"""Outside a container, fewer names are sure: `beta`, `sample_weight` and `text_embeds` are data."""
_ADAPTER = re.compile(r"(lora|adapters?)(_params|_weights)?\.", re.IGNORECASE)
_NAMED_AFTER_WEIGHTS = re.compile("opt|grad|moment|update", re.IGNORECASE)
"""An optimizer's state and a gradient have the keys of the weights, but are none."""
_STATISTIC = re.compile(
    r"(?<![a-z])(running|ema|stats|moving_(mean|var|variance|average)|num_batches|cluster_size"
    r"|spectral_norm|(k|v|kv|key|value)s?_cache|cached?_(k|v|key|value|index))(?![a-z])"
    r"|(^|[./])(count|counter|step|(weight)?_[uv])$"
)


def is_statistic(name: str) -> bool:
    """Whether state with this name is one that running or training a model updates.

    Its values are no part of the architecture, unlike those of a fixed buffer such as a mask.
    """
    return bool(_STATISTIC.search(name))


def is_weight_name(name: str) -> bool:
    """Whether an array's own name is a usual one for a weight, as in `layers.0.wq`."""
    word = next((part for part in re.split("[./]", name)[::-1] if not part.isdigit()), "")
    return bool(_WEIGHT.fullmatch(word))


def is_lone_weight_name(name: str) -> bool:
    """Whether an argument with this name is one weight, as `wte` and `w_out` are."""
    return bool(_LONE_WEIGHT.fullmatch(name))


def is_container_name(name: str) -> bool:
    """Whether this is a usual name for all of a model's weights, as `params` and `theta` are."""
    return name == "parameters" or bool(_CONTAINER.fullmatch(name)) or is_in_adapter(f"{name}.")


def is_declared_parameter(name: str) -> bool:
    """Whether an array is in `params`, `parameters`, `weights` or `state.params`."""
    return bool(_DECLARED.match(name))


def is_in_adapter(name: str) -> bool:
    """Whether an array is in a container such as `lora_params`, which adds to a model's weights."""
    return bool(_ADAPTER.match(name))


def parameters_in(
    arrays: Sequence[tuple[str, Any]], spec_of: Callable[[Any], Spec], has_modules: bool
) -> set[str]:
    """The names of the parameters among a function's named arrays: the model's, and the matrices
    and vectors of any adapter. A model that holds its own weights is given an adapter's results."""
    specs = ((n, a if isinstance(a, Spec) else spec_of(a)) for n, a in arrays if is_in_adapter(n))
    added = {name for name, spec in specs if spec.shape and not spec.is_discrete}
    others = [pair for pair in arrays if not is_in_adapter(pair[0])]
    own = _of_model(others, spec_of, has_modules)
    return own if has_modules and not own else own | added


def _of_model(
    arrays: Sequence[tuple[str, Any]], spec_of: Callable[[Any], Spec], has_modules: bool
) -> set[str]:
    """The names of the parameters among arrays that are in no adapter.

    They are the declared ones, if there are any or if the function uses modules. Otherwise they
    are the floats in each container that has a usual name for weights, such as `p`, or in which
    most keys are names of weights. A later container with the keys and shapes of an earlier one
    is taken for its momentum. If no container has a usual name, the weights may be spread over the
    arguments, as by `**params`, so a lone array beside them that is named as a weight is one too,
    unless it has a row for each example.

    For example, `blocks.0.wq` and `wte` beside it are parameters, and `batch.image` is not.
    """
    declared = {name for name, _ in arrays if is_declared_parameter(name)}
    if declared or has_modules:
        return declared
    containers: dict[str, dict[str, Spec]] = defaultdict(dict)
    lone, batches = {}, set()
    for name, array in arrays:
        container, _, key = name.partition(".")
        spec = array if isinstance(array, Spec) else spec_of(array)
        if "float" not in spec.dtype or _NAMED_AFTER_WEIGHTS.search(container):
            continue
        if key:
            containers[container][key] = spec
        elif spec.shape and is_lone_weight_name(name):
            lone[name] = spec.shape[0]
        elif spec.shape[1:]:
            batches.add(spec.shape[0])
    found: set[str] = set()
    earlier = []
    for container, specs in containers.items():
        weights = sum(map(is_weight_name, specs))
        if _CONTAINER.fullmatch(container) or (2 * weights > len(specs) and specs not in earlier):
            found.update(f"{container}.{key}" for key in specs)
            earlier.append(specs)
    is_spread = found and not any(map(_CONTAINER.fullmatch, containers))
    return found.union(name for name, rows in lone.items() if is_spread and rows not in batches)
