"""Transformers models from their config. Only a probe fetches weights; no remote code is run."""

import inspect
from dataclasses import dataclass
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.error_texts import gist
from modelviz.capture.libraries import huggingface_inputs as guessing
from modelviz.capture.libraries.common import by_name, configs, library
from modelviz.capture.libraries.documented import following
from modelviz.capture.libraries.fitting import parameters_of, refuse_missing
from modelviz.capture.libraries.hub import Config, Place
from modelviz.capture.minimums import is_before
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec

_OWN_CODE = (
    "If you trust that code, draw a function in a .py file that returns "
    "AutoModel.from_config(AutoConfig.from_pretrained(NAME, trust_remote_code=True), "
    "trust_remote_code=True)."
)
_OWN_WEIGHTS = "Load or build the model in a function in a .py file, and probe that."


@dataclass(frozen=True)
class Factory:
    """Builds a model anew, or with the weights that are kept at `place`."""

    config: Any
    place: Place | None = None

    def __call__(self) -> Any:
        return _construct(self.config).eval()

    def pretrained(self) -> Any:
        """In float32, as the model is drawn."""
        import transformers
        from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

        if not self.place:
            return self()
        if getattr(self.config, "quantization_config", None):
            raise ModelvizError(f"{self.place} is quantized. {_OWN_WEIGHTS}")
        reason, name = None, self.place.name
        where = {"subfolder": self.place.subfolder, "revision": self.place.revision}
        for file in (SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME):
            try:  # Left to itself, Transformers would ask the Hub to convert a pickle.
                cached_file(name, file, **where)
                break
            except OSError as error:
                reason = reason or gist(error)
        else:
            raise ModelvizError(
                f"A probe needs weights, and cannot get the {SAFE_WEIGHTS_NAME} of {self.place}. "
                f"Pickles can run code and are not read. {_OWN_WEIGHTS}\n{reason}"
            )
        first = next(iter(self.config.architectures or ()), "")
        options = {"use_safetensors": True, "trust_remote_code": False, **_in_float32()}
        try:
            cls = _stock_class(first) or transformers.AutoModel
            return cls.from_pretrained(name, config=self.config, **where, **options).eval()
        except Exception as error:  # Its errors have many types, down to a file's parser.
            raise ModelvizError(f"Cannot load the weights of {self.place}. {gist(error)}") from None


def request_for(found: Config, args: Args, kwargs: Kwargs) -> Request:
    return request_from(read_config(found), str(found.place), args, kwargs, found.place)


def request_from(
    config: Any, title: str, args: Args, kwargs: Kwargs, place: Place | None = None
) -> Request:
    """The given inputs replace the usual ones of the same name, and add to the others."""
    from modelviz.capture.torch.building.without_weights import build

    remarks = [check_architecture(config, title)]
    if getattr(config, "quantization_config", None):
        remarks.append("It is drawn as it was before quantization.")
    for part in configs(config):
        part.use_pretrained_backbone = False
        if is_before("transformers", "5"):  # Its fused attention reads the values of masks.
            part._attn_implementation = "eager"

    factory = Factory(config, place)
    try:
        model = build(factory)
    except ImportError as error:
        raise ModelvizError(f"{title} needs another package. {gist(error)}") from error
    parameters = inspect.signature(model.forward).parameters
    names = [name for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD]
    needs_image = parameters_of(model).get("pixel_values")
    for name in ("image_token_id", "video_token_id"):
        if needs_image and getattr(model.config, name, "") is None:
            setattr(model.config, name, 1)  # It cannot run without one, and any will do.
    switches = [name for name in kwargs if name.startswith(("output_", "return_", "use_"))]
    usual = guessing.usual_inputs(model, is_prompt_free=not args and switches == [*kwargs])
    order = list(dict.fromkeys([*(n for n in usual if n != "use_cache"), *names, *switches]))
    given = by_name(title, order, args, kwargs)
    inputs = guessing.amended(following(model, usual, given), given)
    refuse_missing(title, model, inputs)
    if not any(isinstance(value, Spec) for value in inputs.values()):
        raise ModelvizError(
            f"The config of {title} does not tell the shapes of its inputs. "
            f"Give them, for example: --input '{names[0]}=f32[1,16,8]'"
        )
    is_text = all(name.endswith(("_ids", "_mask", "use_cache")) for name in inputs)
    if is_text and guessing.is_chat(model):
        remarks.append("It is drawn for text alone: its other inputs need its processor.")
    return Request(model, (), inputs, title, factory, " ".join(filter(None, remarks)))


def read_config(found: Config) -> Any:
    transformers, name = library("transformers", "An hf: target"), found.place
    try:
        # A config may name an attention or expert kernel on the Hub, which is remote code.
        return transformers.AutoConfig.from_pretrained(
            found.file,
            trust_remote_code=False,
            attn_implementation=None,
            experts_implementation=None,
        )
    except Exception as error:  # Its errors have many types, down to a field's validator.
        if "trust_remote_code" in str(error):
            raise ModelvizError(
                f"{name} needs code from its repository, which hf: never runs. {_OWN_CODE}"
            ) from None
        raise ModelvizError(f"Cannot read the config of {name}. {gist(error)}") from None


def check_architecture(config: Any, title: str) -> str:
    """Refuses a config that names a class which Transformers lacks, since a stock model of its
    type would be another model. Returns a remark if stock classes stand in for its own code."""
    first = next(iter(config.architectures or ()), None)
    own = {
        str(place).rpartition(".")[2]: str(place).rpartition(".")[0].rpartition("--")[2]
        for part in configs(config)
        for auto, place in (getattr(part, "auto_map", None) or {}).items()
        if auto.startswith("AutoModel")
    }
    named = [first] if first in own else [*filter(None, [first]), *own]
    if missing := next((name for name in named if not _is_stock(name, own.get(name, ""))), None):
        raise ModelvizError(
            f"{title} is a {missing}, whose code is in its repository. hf: never runs that, and "
            f"a stock {config.model_type} would be another model. {_OWN_CODE}"
            if own
            else f"{title} is a {missing}, which this release of Transformers does not have. "
            "Upgrade it, or draw that class from its .py file. For a stock "
            f'{config.model_type}, remove "architectures" from a copy of config.json.'
        )
    return "This is Transformers' code for it. Its repository's own may differ." * bool(own)


def _is_stock(name: str, file: str) -> bool:
    """Whether Transformers has a class. One that it took over from a repository keeps the start of
    its `file`'s name, so a `BertModel` in `bert_layers.py` is another."""
    cls = _stock_class(name)
    return bool(cls) and cls.__module__.rpartition(".")[2].startswith(file)


def _stock_class(name: str) -> Any:
    import transformers

    cls = getattr(transformers, name, None)
    return cls if isinstance(cls, type) and issubclass(cls, transformers.PreTrainedModel) else None


def _construct(config: Any) -> Any:
    """The architecture that the config names, or else the bare model of its type."""
    import transformers

    if config.architectures:
        return _stock_class(config.architectures[0])(config)
    if type(config) not in transformers.MODEL_MAPPING:
        raise ModelvizError(
            f"This {config.model_type} config names no class of Transformers. "
            'Put one under "architectures" in its config.json.'
        )
    return transformers.AutoModel.from_config(config, trust_remote_code=False, **_in_float32())


def _in_float32() -> dict[str, Any]:
    import torch

    return {"torch_dtype" if is_before("transformers", "4.56") else "dtype": torch.float32}
