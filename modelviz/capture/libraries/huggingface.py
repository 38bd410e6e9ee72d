"""Transformers models from their config. Only a probe fetches weights; no remote code is run."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.libraries.common import by_name, library
from modelviz.capture.libraries.hub import Config, Place
from modelviz.capture.minimums import is_before
from modelviz.capture.request import Request, gist
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec

_TOKENS, _DECODER_TOKENS, _PIXELS, _SAMPLES, _FRAMES = 128, 32, 224, 16000, 100
"""The sizes of the usual inputs, where the config sets none."""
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
    for part in _configs(config):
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
    usual = _workable_inputs(model)
    switches = [name for name in kwargs if name.startswith(("output_", "return_", "use_"))]
    order = list(dict.fromkeys([*(n for n in usual if n != "use_cache"), *names, *switches]))
    inputs = _amended(usual, by_name(title, order, args, kwargs))
    if not any(isinstance(value, Spec) for value in inputs.values()):
        raise ModelvizError(
            f"The config of {title} does not tell the shapes of its inputs. "
            f"Give them, for example: --input '{names[0]}=f32[1,16,8]'"
        )
    if _is_chat(model) and all(name.endswith(("_ids", "_mask", "use_cache")) for name in inputs):
        remarks.append("It is drawn for text alone: its other inputs need its processor.")
    return Request(model, (), inputs, title, factory, " ".join(filter(None, remarks)))


def inputs_for(model: Any) -> Kwargs | None:
    """Returns inputs for a Transformers model, or None if its `dummy_inputs` suit it."""
    if not hasattr(type(model), "main_input_name") or not hasattr(model, "config"):
        return None
    usual = _workable_inputs(model)
    return None if usual.keys() - {"use_cache"} <= model.dummy_inputs.keys() else usual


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
        for part in _configs(config)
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


def _configs(config: Any) -> Iterator[Any]:
    yield config
    for part in [*vars(config).values()]:
        if hasattr(part, "to_diff_dict"):
            yield from _configs(part)


def _setting(config: Any, *names: str, default: Any = None) -> Any:
    """The first of these settings in a config or in those within it."""
    values = (getattr(part, name, None) for name in names for part in _configs(config))
    return next((value for value in values if value), default)


def _workable_inputs(model: Any) -> Kwargs:
    """Returns the usual inputs, or only the text if an image or a sound needs the processor."""
    from modelviz.capture.torch.tracer import on_shapes

    usual = _usual_inputs(model)
    text = {name: value for name, value in usual.items() if name.endswith(("_ids", "use_cache"))}
    if not _is_chat(model) or text == usual:
        return usual
    if "pixel_values" in usual:  # The prompt has a placeholder for each of the image's tokens.
        length = usual["input_ids"].shape[1] + _image_tokens(model.config)
        usual["input_ids"] = Spec((1, length), "int64")
    return usual if on_shapes(Request(model, (), usual, "")).error is None else text


def _is_chat(model: Any) -> bool:
    takes_text = "input_ids" in inspect.signature(model.forward).parameters
    return takes_text and bool(_setting(model.config, "image_token_id", "audio_token_id"))


def _image_tokens(config: Any) -> int:
    """As many as the config says, or else one for each patch."""
    stated = _setting(config, "mm_tokens_per_image", "num_query_tokens", "image_seq_len")
    patch, (*_, height, width) = _setting(config, "patch_size"), _image(config)
    return stated or ((height // patch) * (width // patch) if isinstance(patch, int) else 0)


def _usual_inputs(model: Any) -> Kwargs:
    config, takes = model.config, inspect.signature(model.forward).parameters
    longest = _setting(config.get_text_config(), "max_position_embeddings", default=-1)
    tokens = longest if isinstance(longest, int) and 0 < longest < _TOKENS else _TOKENS
    shapes = {
        "input_ids": (1, tokens),
        "pixel_values": _image(config),
        "pixel_values_videos": _image(config) if "input_ids" not in takes else None,
        "input_values": _waveform(config),
        "input_features": _spectrogram(config),
        "decoder_input_ids": (1, min(tokens, _DECODER_TOKENS)),
    }
    inputs: Kwargs = {
        name: Spec(shape, "int64" if name.endswith("_ids") else "float32")
        for name, shape in shapes.items()
        if shape and name in takes
    }
    return inputs | ({"use_cache": False} if "use_cache" in takes else {})


def _image(config: Any) -> tuple[int, ...]:
    size = _setting(config, "image_size", "crop_size", default=_PIXELS)
    if isinstance(size, dict):
        size = size["height"], size["width"]
    sides = (size, size) if isinstance(size, int) else tuple(size)
    frames = _setting(config, "num_frames", "frames_per_clip")
    return (1, *[frames] * bool(frames), _setting(config, "num_channels", default=3), *sides)


def _waveform(config: Any) -> tuple[int, ...]:
    if _setting(config, "frequency_stride"):  # Despite the input's name, a spectrogram.
        return 1, config.max_length, config.num_mel_bins
    channels = _setting(config, "audio_channels")
    return (1, *[channels] * bool(channels), _SAMPLES)


def _spectrogram(config: Any) -> tuple[int, ...] | None:
    bins, positions = _setting(config, "num_mel_bins"), _setting(config, "max_source_positions")
    if bins and positions:
        return 1, bins, 2 * positions
    width = _setting(config, "input_feat_per_channel", "feature_projection_input_dim") or bins
    return (1, _FRAMES, width) if width else None


def _amended(usual: Kwargs, given: Kwargs) -> Kwargs:
    """The usual inputs follow the given ones: in batch size, and a mask's tokens in length."""
    arrays = {name: v for name, v in given.items() if isinstance(v, Spec) and v.shape}
    inputs = {}
    for name, value in usual.items():
        stem = name.removesuffix("input_ids")
        if stem != name and f"{stem}inputs_embeds" in given:
            continue
        if isinstance(value, Spec) and arrays:
            first = next(iter(arrays.values()))
            shape, axes = (first.shape[0], *value.shape[1:]), (first.axes[0], *value.axes[1:])
            for other in ("attention_mask", "token_type_ids", "position_ids", "labels"):
                beside = arrays.get(stem + other)
                if stem != name and beside and len(beside.shape) == 2:
                    shape, axes = beside.shape, beside.axes
                    break
            value = Spec(shape, value.dtype).with_axes(axes)
        inputs[name] = value
    return inputs | given
