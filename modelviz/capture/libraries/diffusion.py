"""Diffusers models from their config, with inputs of the sizes that it tells."""

from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.libraries.common import by_name, library
from modelviz.capture.libraries.diffusion_inputs import inputs_for
from modelviz.capture.libraries.fitting import parameters_of
from modelviz.capture.libraries.hub import Config
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError


def request_for(config: Config, args: Args, kwargs: Kwargs) -> Request:
    title, name = str(config.place), str(config.values["_class_name"])
    diffusers = library("diffusers", title)
    from modelviz.capture.torch.building.without_weights import build

    cls: Any = getattr(diffusers, name, None)
    if diffusers.ModelMixin not in getattr(cls, "__mro__", ()):
        raise ModelvizError(
            f"{title} is a {name}, which is no model of this release of Diffusers. hf: never runs "
            "a repository's code. Upgrade Diffusers, or draw that class from its .py file."
        )
    values = {key: value for key, value in config.values.items() if key != "quantization_config"}

    def factory() -> Any:
        return cls.from_config(values).eval()

    model = build(factory)
    takes = parameters_of(model)
    given = by_name(title, list(takes), args, kwargs)
    inputs = inputs_for(model, given)
    if missing := [name for name, is_needed in takes.items() if is_needed and name not in inputs]:
        raise ModelvizError(
            f"The config of {title} does not tell the shape of {' or '.join(missing)}. "
            f"Give it, for example: --input '{missing[0]}=f32[1,16,8]'"
        )
    is_quantized = config.values.get("quantization_config")
    remark = f"{config.remark} {'It is drawn as it was before quantization.' * bool(is_quantized)}"
    return Request(model, (), inputs, title, factory, remark.strip())
