"""The layout of an input, as the docstring of a model's `forward` gives it.

    actions (`torch.LongTensor` of shape `(batch_size, episode_length, 2 * act_dim)`)

An axis has the size that an earlier input gave to its name, or else the config's setting of that
name, or else a usual size. So with `act_dim = 4`, this is i64[1,64,8].
"""

import math
import re
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.common import setting
from modelviz.capture.libraries.widths import OPEN
from modelviz.ir.specs import Spec

_USUAL_SIZES = {
    "samples": 30_720,
    "len|seq|tokens|frames|patches|steps|height|width|^[HW]\\b": 64,
    "^(num|max|total)_": 1,
    "": 4,
}
"""By a pattern in an axis's name. The strides of codecs divide that many samples."""
_WIDTH = re.compile("dim|channels|hidden|features|^C")
_WHOLE_NUMBERS = re.compile(r"(Long|Int)Tensor|_(ids?|idx|index|type|mask)\b")


def documented(model: Any, name: str, before: Kwargs) -> Spec | None:
    """None if the docstring gives no shape. `before` has the inputs that are chosen already."""
    kind, axes = _entry(model, name)
    if not axes:
        return None
    known: dict[str, int] = {}
    for other, value in before.items():
        if isinstance(value, Spec) and len(names := _entry(model, other)[1]) == len(value.shape):
            known = dict(zip(names, value.shape, strict=True)) | known
    dtype = "bool" if "Bool" in kind else "int64" if _WHOLE_NUMBERS.search(kind) else "float32"
    return Spec([_size(axis, known, getattr(model, "config", None)) for axis in axes], dtype)


def following(model: Any, usual: Kwargs, given: Kwargs) -> Kwargs:
    """The usual inputs. Those that came from the docstring take the sizes of the given ones."""
    return {
        name: documented(model, name, given)
        if type(value) is Spec and value == documented(model, name, {})
        else value
        for name, value in usual.items()
    }


def documented_words(model: Any, name: str) -> list[str]:
    """The strings that an input's paragraph quotes, such as the modes that it chooses from."""
    return [*dict.fromkeys(re.findall(r'"(\w+)"', _paragraph(model, name)))]


def _paragraph(model: Any, name: str) -> str:
    found = re.search(rf"^( *){name} \(.*(\n\1 .*)*", model.forward.__doc__ or "", re.M)
    return found[0] if found else ""


def _entry(model: Any, name: str) -> tuple[str, list[str]]:
    """An input's name and type, and the axes of the first shape in its paragraph."""
    paragraph = _paragraph(model, name)
    if not (shape := re.search(r"`[(\[]([^`]+)[)\]]`", paragraph)):
        return "", []
    axes = re.sub(r"config\.|\s\([^)]*\)", "", shape[1]).split(",")
    return paragraph.partition(" of ")[0].splitlines()[0], [*filter(None, map(str.strip, axes))]


def _size(axis: str, known: dict[str, int], config: Any) -> int:
    """An axis is a sum of products. If one factor is an open width, so is the axis."""
    terms = [[_factor(f.strip(), known, config) for f in t.split("*")] for t in axis.split("+")]
    return OPEN if any(OPEN in term for term in terms) else sum(map(math.prod, terms))


def _factor(name: str, known: dict[str, int], config: Any) -> int:
    if name.isdecimal():
        return int(name)
    if name.startswith("batch") or name == "B":
        return 1
    value = known.get(name) or setting(config, name.removeprefix("len(").removesuffix(")"))
    if name.startswith("len(") and isinstance(value, list | tuple):
        return len(value)
    if type(value) is int:
        return value
    if _WIDTH.search(name):
        return OPEN
    return next(size for pattern, size in _USUAL_SIZES.items() if re.search(pattern, name))
