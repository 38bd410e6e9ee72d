"""`hf:` targets, from configs in local folders."""

import json

import pytest
from graphs import calls, flows, titles
from older import needs

import modelviz
from modelviz import ModelvizError
from modelviz.api import trace_request
from modelviz.capture.libraries.huggingface import request_from
from modelviz.capture.minimums import is_before
from modelviz.targets.tracing import trace_target

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMALL = {"num_hidden_layers": 2}


@pytest.fixture
def draw(tmp_path):
    def draw(config, *inputs):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return trace_target(f"hf:{tmp_path}", inputs).graph

    return draw


def inputs_of(graph):
    return {node.title: node.outputs[0] for node in graph.nodes if node.kind == "input"}


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("GPT2LMHeadModel", {"input_ids": "i64[1,128]"}),
        ("ViTForImageClassification", {"pixel_values": "f32[1,3,224,224]"}),
        ("Wav2Vec2ForCTC", {"input_values": "f32[1,16000]"}),
        ("T5Model", {"input_ids": "i64[1,128]", "decoder_input_ids": "i64[1,32]"}),
        ("WhisperModel", {"input_features": "f32[1,80,3000]", "decoder_input_ids": "i64[1,32]"}),
        pytest.param(
            "MixtralForCausalLM", {"input_ids": "i64[1,128]"}, marks=needs("transformers", "5")
        ),
    ],
)
def test_each_family_from_shapes_alone(draw, name, inputs):
    cls = getattr(transformers, name)
    config = cls.config_class(architectures=[name], **SMALL)
    graph = draw(config.to_dict())
    with torch.device("meta"):
        assert graph.params == cls(config).num_parameters()
    assert inputs_of(graph) == inputs and calls(graph)[name] == 1
    assert all(any(flows(graph, x, y) for y in titles(graph, "output")) for x in inputs)
    assert not graph.remark and "dropout" not in titles(graph, "random")
    assert all(node.flops is not None for node in graph.all_nodes())


def test_given_inputs_replace_and_add(draw):
    bert, t5 = {"model_type": "bert", **SMALL}, {"model_type": "t5", "num_layers": 1}
    masked = draw(bert, "attention_mask=i64[2,9]")
    assert inputs_of(masked) == {"input_ids": "i64[2,9]", "attention_mask": "i64[2,9]"}
    assert flows(masked, "attention_mask", "pooler_output") and not masked.remark
    assert inputs_of(draw(bert, "inputs_embeds=f32[1,5,768]")) == {"inputs_embeds": "f32[1,5,768]"}
    assert inputs_of(draw(t5, "i64[4,7]")) == {
        "input_ids": "i64[4,7]",
        "decoder_input_ids": "i64[4,32]",
    }
    with pytest.raises(ModelvizError, match=r"no input 'input_id'\. Did you mean 'input_ids'"):
        draw(bert, "input_id=i64[1,4]")


@needs("transformers", "5")
def test_a_chat_model_gets_an_image_if_shapes_suffice(draw):
    parts = {"text_config": SMALL, "vision_config": SMALL}
    llava = draw({"model_type": "llava", **parts})
    assert flows(llava, "pixel_values", "language_model") and not llava.remark
    assert inputs_of(llava)["input_ids"].shape == (1, 128 + (224 // 32) ** 2)


def test_remote_code_is_never_run(draw, tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {"auto_map": {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}}
    with pytest.raises(ModelvizError, match="never runs"):
        draw({"model_type": "mine", **remote})
    with pytest.raises(ModelvizError, match=r"is a Model.*never runs.*trust_remote_code"):
        draw({"model_type": "bert", **remote})
    assert not (tmp_path / "ran").exists()


def test_no_stock_model_is_passed_off_as_another(draw):
    bert = {"model_type": "bert", **SMALL}
    with pytest.raises(ModelvizError, match=r"GatedBert, which this release"):
        draw(bert | {"architectures": ["GatedBert", "BertModel"]})
    stock = bert | {"architectures": ["BertModel"]}
    with pytest.raises(ModelvizError, match="is a GatedBert"):
        draw(stock | {"auto_map": {"AutoModel": "org/repo--mine.GatedBert"}})
    with pytest.raises(ModelvizError, match="is a BertModel, whose code is in its repository"):
        draw(stock | {"auto_map": {"AutoModel": "bert_layers.BertModel"}})
    adopted = stock | {"auto_map": {"AutoModel": "modeling_bert.BertModel"}}
    assert "may differ" in draw(adopted).remark
    assert "differ" not in draw(stock | {"auto_map": {"AutoTokenizer": ["mine.W", None]}}).remark


def test_the_usual_inputs_take_the_names_of_the_given_ones(draw):
    graph = draw({"model_type": "bert", **SMALL}, "attention_mask=i64[B=2,T=64]")
    assert inputs_of(graph)["input_ids"].axes == ("B", "T") and not graph.remark
    layer = next(part for part in graph.walk() if part.type == "BertLayer")
    assert layer.outputs[0].axes == ("B", "T", "768")
    assert ("B", "12", "T", "64") in {n.outputs[0].axes for n in layer.all_nodes() if n.flops}


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_kernel_that_the_config_names_is_not_loaded(draw, key):
    graph = draw({"model_type": "llama", key: "flash_attention_2", **SMALL})
    assert {"scaled_dot_product_attention", "softmax"} & set(titles(graph))


def test_no_config(draw, tmp_path):
    with pytest.raises(ModelvizError, match=r"folder that has a config\.json"):
        trace_target(f"hf:{tmp_path}")
    with pytest.raises(ModelvizError, match="Cannot read the config"):
        draw({"model_type": "unheard-of"})
    with pytest.raises(ModelvizError, match="names no model"):
        trace_target("hf:")


def test_a_file_that_builds_a_model_needs_no_inputs(tmp_path):
    (tmp_path / "vit.py").write_text(
        "import transformers\n"
        "def fn():\n"
        "    return transformers.ViTModel(transformers.ViTConfig(num_hidden_layers=1))"
    )
    graph = trace_target(f"{tmp_path}/vit.py:fn").graph
    assert inputs_of(graph) == {"pixel_values": "f32[1,3,224,224]"}


@needs("transformers", "5")
def test_a_live_model_and_its_cache_still_work():
    model = transformers.GPT2Model(
        transformers.GPT2Config(n_layer=1, n_embd=12, vocab_size=9)
    ).eval()
    tokens, cache = torch.ones(1, 4, dtype=torch.long), transformers.DynamicCache()
    before = model(tokens, past_key_values=cache).last_hidden_state
    modelviz.trace(model, tokens, past_key_values=cache, output_hidden_states=True)
    assert cache.get_seq_length() == 4
    after = model(tokens, output_hidden_states=True)
    assert after.last_hidden_state.equal(before) and len(after.hidden_states) == 2


def test_a_quantized_model_says_that_it_is_drawn_without(draw):
    config = {"model_type": "gpt2", "n_layer": 1, "quantization_config": {"quant_method": "gptq"}}
    assert "before quantization" in draw(config).remark


SERIES = {"prediction_length": 4, "lags_sequence": [1, 2], "num_time_features": 2}
SERIES |= {"encoder_layers": 1, "decoder_layers": 1}


@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("PatchTSTModel", SMALL, {"past_values": "f32[1,32,1]"}),
        (
            "TimeSeriesTransformerModel",
            SERIES,
            {"past_values": "f32[1,6]", "past_time_features": "f32[1,6,2]"}
            | {"past_observed_mask": "f32[1,6]", "future_values": "f32[1,4]"}
            | {"future_time_features": "f32[1,4,2]"},
        ),
        ("ClapAudioModel", {"depths": [1] * 4}, {"input_features": "f32[1,1,100,64]"}),
        ("SpeechT5HifiGan", {}, {"spectrogram": "f32[1,128,80]"}),
        ("DacModel", {"n_codebooks": 1}, {"input_values": "f32[1,1,16000]"}),
        ("LayoutLMModel", SMALL, {"input_ids": "i64[1,128]", "bbox": "i64[1,128,4]"}),
        ("MusicgenForCausalLM", SMALL, {"input_ids": "i64[4,128]"}),
        ("FlavaMultimodalModel", SMALL, {"hidden_states": "f32[1,128,768]"}),
        (
            "Glm4vVisionModel",
            {"depth": 1},
            {"hidden_states": "f32[576,1176]", "grid_thw": "i64[1,3]"},
        ),
        (
            "Siglip2VisionModel",
            SMALL,
            {"pixel_values": "f32[1,576,768]", "pixel_attention_mask": "i64[1,576]"}
            | {"spatial_shapes": "i64[1,2]"},
        ),
    ],
)
def test_series_spectrograms_features_and_packed_patches(name, settings, inputs):
    if not (cls := getattr(transformers, name, None)):
        pytest.skip("This release of Transformers lacks it.")
    config = cls.config_class(architectures=[name], **settings)
    graph = trace_request(request_from(config, name, (), {})).graph
    assert inputs_of(graph) == inputs
    assert "real values" not in graph.remark or is_before("transformers", "5")
    assert any(flows(graph, next(iter(inputs)), y) for y in titles(graph, "output"))
