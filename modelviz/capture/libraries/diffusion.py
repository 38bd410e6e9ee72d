"""Diffusers models from their config, with inputs of the sizes that it tells."""

from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.libraries.common import by_name, library
from modelviz.capture.libraries.diffusion_inputs import inputs_for
from modelviz.capture.libraries.fitting import parameters_of, refuse_missing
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
    inputs = inputs_for(model, by_name(title, list(parameters_of(model)), args, kwargs))
    refuse_missing(title, model, inputs)
    is_quantized = config.values.get("quantization_config")
    remark = f"{config.remark} {'It is drawn as it was before quantization.' * bool(is_quantized)}"
    return Request(model, (), inputs, title, factory, remark.strip())
