"""A PEFT adapter on its base model, from the two configs."""

from dataclasses import replace
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.error_texts import gist
from modelviz.capture.libraries import huggingface
from modelviz.capture.libraries.common import library
from modelviz.capture.libraries.hub import Config
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError

_TASKS = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
    "FEATURE_EXTRACTION": "MODEL_MAPPING",
}
_PLAIN = {
    "base_model_name_or_path": None,
    "inference_mode": False,
    "init_lora_weights": True,
    "prompt_tuning_init": "RANDOM",
    "tokenizer_kwargs": None,
    "megatron_config": None,
}
"""The adapter is drawn as it is trained. Other values would have PEFT read weights, or load a
tokenizer or a module that the config names."""
_LABELS = "An adapter's config does not say how many labels it has, so the head has the base's."


def request_for(adapter: Config, base: Config, args: Args, kwargs: Kwargs) -> Request:
    title, values = str(adapter.place), adapter.values
    peft, transformers = (library(name, title) for name in ("peft", "transformers"))
    from modelviz.capture.torch.building.without_weights import build

    config, task = huggingface.read_config(base), str(values.get("task_type"))
    huggingface.check_architecture(config, str(base.place))
    heads = getattr(transformers, _TASKS[task]) if task in _TASKS else {}
    if type(config) in heads:
        config.architectures = [heads[type(config)].__name__]
    elif name := (values.get("auto_mapping") or {}).get("base_model_class"):
        config.architectures = [name]
    request = huggingface.request_from(config, title, args, kwargs)

    def factory() -> Any:
        settings = {key: _PLAIN.get(key, value) for key, value in values.items()}
        model = huggingface.Factory(config)()
        return peft.get_peft_model(model, peft.PeftConfig.from_peft_type(**settings)).eval()

    try:
        model = build(factory)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelvizError(f"PEFT cannot put {title} on {base.place}. {gist(error)}") from error
    remarks = [f"It adapts {base.place}.", _LABELS * task.endswith("_CLS"), request.remark]
    return replace(request, model=model, factory=factory, remark=" ".join(filter(None, remarks)))
