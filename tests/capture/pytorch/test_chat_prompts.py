"""A chat model gets one image, and a prompt with a placeholder for each of its tokens."""

import pytest
from graphs import flows
from older import needs

import modelviz
from modelviz.api import trace_request
from modelviz.capture.libraries.huggingface import request_from
from modelviz.capture.libraries.huggingface_inputs import inputs_for
from modelviz.capture.request import Request, Sizes
from modelviz.ir.readings import Readings
from modelviz.ir.specs import Spec

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = needs("transformers", "5")

IMAGE = 90
LAYERS = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 2}
TEXT = LAYERS | {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 99}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
VISION = LAYERS | {"num_attention_heads": 2, "image_size": 32, "patch_size": 4}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
SETTINGS = {
    "Qwen2VL": {
        "text_config": TEXT | {"rope_parameters": ROPE},
        "vision_config": {"depth": 1, "embed_dim": 16, "num_heads": 2, "hidden_size": 32},
        "vision_start_token_id": 91,
        "vision_end_token_id": 92,
    },
    "Gemma3": {"mm_tokens_per_image": 4},
    "Idefics3": {"scale_factor": 2},
    "LlavaNext": {"image_grid_pinpoints": [[32, 64]]},
    "Mistral3": {"vision_config": VISION | {"head_dim": 16}},
    "Mllama": {
        "text_config": TEXT | {"cross_attention_layers": [1]},
        "vision_config": VISION
        | {"num_global_layers": 1, "intermediate_layers_indices": [0], "vision_output_dim": 64},
    },
    "Blip2": {"qformer_config": LAYERS | {"num_attention_heads": 2}, "num_query_tokens": 5},
}


def config_of(family, **changes):
    cls = getattr(transformers, f"{family}ForConditionalGeneration")
    parts = {"text_config": TEXT, "vision_config": VISION} | SETTINGS[family] | changes
    config = cls.config_class(
        architectures=[cls.__name__], **{k: _own(v) for k, v in parts.items()}
    )
    config.image_token_id = IMAGE
    return config


def _own(value):
    """A config's constructor writes into the tables that it is given."""
    return dict(value) if isinstance(value, dict) else value


def built(config):
    return getattr(transformers, config.architectures[0])(config).eval()


def inputs_of(graph):
    return {node.title: node.outputs[0] for node in graph.nodes if node.kind == "input"}


def tensor_for(value):
    if isinstance(value, Sizes):
        return torch.tensor(value.rows)
    return torch.rand(value.shape) if isinstance(value, Spec) else value


@pytest.mark.parametrize(
    ("family", "pixels", "count"),
    [
        ("Qwen2VL", "f32[576,1176]", 12 * 12),
        ("Gemma3", "f32[1,3,32,32]", 4),
        ("Idefics3", "f32[1,1,3,32,32]", 4 * 4),
        ("LlavaNext", "f32[1,3,3,32,32]", 8 * 8 + 8 * (16 + 1)),
        ("Mistral3", "f32[1,3,32,32]", 4 * 4),
        ("Mllama", "f32[1,1,4,3,32,32]", 1),
    ],
)
def test_each_form_of_image_reaches_the_logits_and_runs_for_real(family, pixels, count):
    request = request_from(config := config_of(family), family, (), {})
    assert request.kwargs["input_ids"].rows[0].count(IMAGE) == count
    graph = trace_request(request).graph
    assert inputs_of(graph)["pixel_values"] == pixels and "text alone" not in graph.remark
    read_in_python = {"image_sizes"} if family == "LlavaNext" else set()
    assert {name for name in inputs_of(graph) if not flows(graph, name, "logits")} == read_in_python
    assert not read_in_python or "edges may be lost" in graph.remark
    logits = built(config)(**{name: tensor_for(v) for name, v in request.kwargs.items()}).logits
    assert logits.shape[:2] == (1, 128 + count)


def test_a_given_prompt_gets_no_tables_but_a_switch_does():
    given = request_from(config_of("Qwen2VL"), "", (Spec((2, 16), "int64"),), {})
    assert inputs_of(trace_request(given).graph) == {"input_ids": "i64[2,16]"}
    assert "text alone" in given.remark
    switched = request_from(config_of("Qwen2VL"), "", (), {"output_hidden_states": True})
    assert "pixel_values" in switched.kwargs


def test_a_tower_that_does_not_fit_the_text_model_leaves_the_text_alone():
    vision = SETTINGS["Qwen2VL"]["vision_config"] | {"hidden_size": 48}
    graph = trace_request(
        request_from(config_of("Qwen2VL", vision_config=vision), "", (), {})
    ).graph
    assert inputs_of(graph) == {"input_ids": "i64[1,128]"} and "text alone" in graph.remark


def test_a_real_run_gets_no_placeholder_that_the_vocabulary_lacks():
    config = config_of("Idefics3", text_config=TEXT | {"vocab_size": IMAGE})
    assert inputs_for(built(config)) is None  # Its `dummy_inputs` are text.


def test_a_summary_of_the_image_is_not_taken_for_its_tokens():
    assert request_from(config_of("Blip2"), "", (), {}).kwargs["input_ids"] == "i64[1,133]"


@pytest.mark.parametrize("family", ["Qwen2VL", "Idefics3"])
def test_a_model_with_weights_gets_an_image_and_is_left_as_it_was(family):
    model = built(config_of(family))
    before = [set(vars(part)) for part in model.modules()]
    assert flows(modelviz.trace(model, **inputs_for(model)).graph, "pixel_values", "logits")
    assert [set(vars(part)) for part in model.modules()] == before
    assert getattr(model.model, "rope_deltas", None) is None


def test_a_probe_keeps_the_values_of_the_prompt_and_the_grid():
    from modelviz.capture.torch.probing.real_values import with_values

    model = built(config_of("Qwen2VL"))
    request, _ = with_values(Request(model, (), inputs_for(model), ""), Readings())
    assert request.kwargs["image_grid_thw"].tolist() == [[1, 24, 24]]
    assert model(**request.kwargs).logits.isfinite().all()
