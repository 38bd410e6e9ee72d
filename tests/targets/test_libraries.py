"""Targets that name a library's model: Hub names, Diffusers, PEFT, exported programs, timm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from graphs import calls, flows, titles

from modelviz import ModelvizError
from modelviz.capture.libraries.hub import Place
from modelviz.targets.tracing import trace_target

torch = pytest.importorskip("torch")
nn = torch.nn

GPT2 = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_layer": 2, "n_embd": 24}
BLOCKS = {"block_out_channels": [32, 32], "layers_per_block": 1, "sample_size": 16}
UNET = BLOCKS | {"down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"]}
UNET |= {"cross_attention_dim": 12}
UPS = {"up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"]}
SDXL = {"addition_embed_type": "text_time", "addition_time_embed_dim": 4}
SDXL |= {"projection_class_embeddings_input_dim": 34}
TEXT = {"timestep": "f32[1]", "encoder_hidden_states": "f32[1,77,12]"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(values))


def inputs_of(graph):
    return {node.title: node.output() for node in graph.nodes if node.kind == "input"}


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("gpt2", ("gpt2", "", None)),
        ("org/model@refs/pr/1", ("org/model", "", "refs/pr/1")),
        ("org/model/a/unet@v2", ("org/model", "a/unet", "v2")),
    ],
)
def test_a_name_on_the_hub(text, place):
    assert Place.parse(text) == place and str(Place.parse(text)) == text


def test_a_revision_and_a_subfolder_pick_their_own_config(tmp_path, monkeypatch):
    """From the Hub's own cache, as when it is offline."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (refs := tmp_path / "models--org--model" / "refs").mkdir(parents=True)
    for layers, (ref, folder) in enumerate([("main", ""), ("old", ""), ("v3", "part")], 1):
        (refs / ref).write_text(commit := str(layers) * 40)
        write(
            refs.parent / "snapshots" / commit / folder / "config.json", GPT2 | {"n_layer": layers}
        )
    for layers, name in enumerate(["org/model", "org/model@old", "org/model/part@v3"], 1):
        graph = trace_target(f"hf:{name}").graph
        assert (graph.title, calls(graph)["GPT2Block"]) == (name, layers)
    with pytest.raises(ModelvizError, match="Cannot read the config of org/model@new"):
        trace_target("hf:org/model@new")


@pytest.mark.parametrize(
    ("name", "config", "inputs"),
    [
        ("AutoencoderKL", {"sample_size": 24}, {"sample": "f32[1,3,24,24]"}),
        (
            "UNet2DConditionModel",
            UNET | UPS | SDXL,
            {"sample": "f32[1,4,16,16]", "added_cond_kwargs.text_embeds": "f32[1,10]"}
            | {"added_cond_kwargs.time_ids": "f32[1,6]", **TEXT},
        ),
        (
            "ControlNetModel",
            UNET | {"conditioning_embedding_out_channels": [4, 8]},
            {"sample": "f32[1,4,16,16]", "controlnet_cond": "f32[1,3,32,32]", **TEXT},
        ),
        (
            "DiTTransformer2DModel",
            {"num_layers": 1},
            {"hidden_states": "f32[1,4,32,32]", "timestep": "f32[1]", "class_labels": "i64[1]"},
        ),
        (
            "FluxTransformer2DModel",
            {"num_layers": 1, "num_single_layers": 1, "joint_attention_dim": 12},
            {"hidden_states": "f32[1,1024,64]", "pooled_projections": "f32[1,768]", **TEXT}
            | {"img_ids": "f32[1024,3]", "txt_ids": "f32[77,3]"},
        ),
        (
            "PriorTransformer",
            {"num_layers": 1, "embedding_dim": 12},
            {"hidden_states": "f32[1,12]", "proj_embedding": "f32[1,12]", **TEXT},
        ),
        (
            "CogView3PlusTransformer2DModel",
            {"num_layers": 1, "text_embed_dim": 12, "sample_size": 8},
            {"hidden_states": "f32[1,16,8,8]", **TEXT}
            | dict.fromkeys(["original_size", "target_size", "crop_coords"], "f32[1,2]"),
        ),
        (
            "WanTransformer3DModel",
            {"num_layers": 1, "text_dim": 12},
            {"hidden_states": "f32[1,16,5,64,64]", **TEXT},
        ),
        (
            "WanVACETransformer3DModel",
            {"num_layers": 1, "text_dim": 12, "vace_layers": [0]},
            {"hidden_states": "f32[1,16,5,64,64]", **TEXT}
            | {"control_hidden_states": "f32[1,96,5,64,64]"},
        ),
        (
            "MochiTransformer3DModel",
            {"num_layers": 1},
            {"hidden_states": "f32[1,12,5,64,64]", "encoder_attention_mask": "i64[1,77]"}
            | {"timestep": "f32[1]", "encoder_hidden_states": "f32[1,77,4096]"},
        ),
    ],
)
def test_diffusers_models_get_their_inputs_from_the_config(name, config, inputs):
    cls = getattr(pytest.importorskip("diffusers"), name)
    with torch.device("meta"):
        model = cls.from_config(config)
    model.save_config("model")
    graph = trace_target("hf:model").graph
    assert (inputs_of(graph), graph.params) == (inputs, model.num_parameters())
    assert all(any(flows(graph, x, y) for y in titles(graph, "output")) for x in inputs)


def test_a_pipeline_and_its_parts():
    pytest.importorskip("diffusers")
    parts = {"unet": ["diffusers", "UNet2DConditionModel"], "vae": ["diffusers", "AutoencoderKL"]}
    parts |= {"text_encoder": ["transformers", "GPT2Model"], "safety_checker": [None, None]}
    write("sd/model_index.json", parts | {"scheduler": ["diffusers", "DDIMScheduler"]})
    write("sd/unet/config.json", {"_class_name": "UNet2DConditionModel"} | UNET | UPS)
    write("sd/text_encoder/config.json", GPT2)
    graph = trace_target("hf:sd", ["f32[3,4,8,8]"]).graph
    assert (graph.title, graph.remark) == ("sd/unet", "The pipeline also has vae, text_encoder.")
    assert [*inputs_of(graph).values()] == ["f32[3,4,8,8]", "f32[3]", "f32[3,77,12]"]
    assert calls(trace_target("hf:sd/text_encoder").graph)["GPT2Block"] == 2
    write("sd/model_index.json", {"vae": parts["vae"]})
    with pytest.raises(ModelvizError, match=r"sd is a pipeline\. Add one of its parts.*: vae\."):
        trace_target("hf:sd")


def test_config_objects_in_lists_and_from_a_package_that_loads_lazily():
    pytest.importorskip("transformers")
    graph = trace_target("transformers:OPTModel(OPTConfig(**{'num_hidden_layers': 1}))").graph
    assert calls(graph)["OPTDecoderLayer"] == 1
    graph = trace_target("torch.nn:Sequential(*[Linear(4, 3), Sequential(ReLU())])", ["2x4"]).graph
    assert (graph.params, calls(graph)["ReLU"]) == (15, 1)
    with pytest.raises(ModelvizError, match="Did you mean 'Linear'"):
        trace_target("torch.nn:Sequential(Linaer(4, 3))", ["2x4"])


def test_a_diffusers_model_gets_an_empty_cache_of_its_own_class():
    pytest.importorskip("diffusers")
    write("model/config.json", {"_class_name": "WanAnimate2Transformer3DModel", "num_layers": 1})
    assert "offset_grid_sizes" in inputs_of(trace_target("hf:model").graph)


def test_a_diffusers_model_in_a_file_needs_no_inputs():
    pytest.importorskip("diffusers")
    assert inputs_of(trace_target("diffusers:VQModel").graph) == {"sample": "f32[1,3,32,32]"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"_class_name": "MyUNet"}, "MyUNet, which is no model of this release"),
        ({"_class_name": "DDIMScheduler"}, "is no model"),
        ({"_class_name": "RFD4ProteinaTransformer"}, "does not tell the shape of bb_ca"),
        ([1], "is no JSON object"),
    ],
)
def test_a_config_that_cannot_be_drawn(config, message):
    pytest.importorskip("diffusers")
    write("model/config.json", config)
    with pytest.raises(ModelvizError, match=message):
        trace_target("hf:model")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LoraConfig", {"task_type": "CAUSAL_LM", "r": 2, "fan_in_fan_out": True}),
        ("LoraConfig", {"task_type": "SEQ_CLS", "fan_in_fan_out": True}),
        ("PromptTuningConfig", {"task_type": "CAUSAL_LM", "num_virtual_tokens": 3}),
    ],
)
def test_an_adapter_on_its_base(kind, options):
    peft, transformers = map(pytest.importorskip, ("peft", "transformers"))
    write("base/config.json", GPT2)
    head = "SequenceClassification" if options["task_type"] == "SEQ_CLS" else "CausalLM"
    base = getattr(transformers, f"AutoModelFor{head}").from_config(
        transformers.AutoConfig.from_pretrained("base")
    )
    model = peft.get_peft_model(base, getattr(peft, kind)(**options))
    model.save_pretrained("adapter")
    graph = trace_target("hf:adapter").graph
    weights = [node for node in graph.all_nodes() if node.kind == "param"]
    learned = {name: n for w in weights if "frozen" not in w.facts for name, n in w.weights.items()}
    assert (sum(learned.values()), graph.params) == model.get_nb_trainable_parameters()
    assert graph.remark.startswith("It adapts base.") and flows(graph, "input_ids", "logits")


def test_an_adapter_without_its_base():
    write("adapter/adapter_config.json", {"base_model_name_or_path": "./gone"})
    with pytest.raises(ModelvizError, match=r"adapter for \./gone\. Cannot read the config"):
        trace_target("hf:adapter")


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.BatchNorm2d(4), nn.Flatten())
        self.shared = nn.Linear(36, 36)

    def forward(self, image, scale=1, *, extra):
        hidden = self.shared(self.shared(self.stem(image).to(torch.float32)))
        return {"gated": hidden * extra["gate"] * scale, "hidden": hidden}


def test_an_exported_program_has_its_modules_and_inputs():
    example = (torch.ones(2, 3, 8, 8), 3), {"extra": {"gate": torch.ones(36)}}
    sizes = {"image": {0: torch.export.Dim("batch")}, "scale": None, "extra": {"gate": None}}
    torch.export.save(torch.export.export(Gated().eval(), *example, dynamic_shapes=sizes), "a.pt2")
    graph = trace_target("a.pt2").graph
    assert inputs_of(graph) == {"image": "f32[2,3,8,8]", "extra.gate": "f32[36]"}
    assert graph.params == sum(weight.numel() for weight in Gated().parameters())
    once = ["Gated", "Sequential", "Conv2d", "BatchNorm2d", "Flatten"]
    assert calls(graph) == dict.fromkeys(once, 1) | {"Linear": 2}
    assert flows(graph, "extra.gate", "gated") and not flows(graph, "extra.gate", "hidden")
    assert inputs_of(trace_target("a.pt2", ["f32[5,3,8,8]"]).graph)["image"] == "f32[5,3,8,8]"
    for given, message in {
        "f32[2,3,9,9]": r"image of shape \[any,3,8,8\]",
        "scale=4": "scale=3",
        "extra.gate=f32[1]": r"extra\.gate of shape \[36\]",
        "imag=f32[1]": "Did you mean 'image'",
    }.items():
        with pytest.raises(ModelvizError, match=message):
            trace_target("a.pt2", [given])


def test_a_file_that_is_no_exported_program():
    Path("a.pt2").write_text("not a zip")
    with pytest.raises(ModelvizError, match=r"Cannot load a\.pt2"):
        trace_target("a.pt2")
    with pytest.raises(ModelvizError, match=r"no file b\.pt2\. Did you mean 'a\.pt2'"):
        trace_target("b.pt2")


def test_a_library_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ModelvizError, match=r"timm:resnet50 needs timm\. Install it"):
        trace_target("timm:resnet50")


def test_timm_and_torchvision():
    """In a process of their own, since Transformers would import any torchvision that it found."""
    if not (folder := Path(sys.prefix, "vision")).is_dir():
        pytest.skip("tests/run installs timm and torchvision")
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("vision_checks.py")]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": folder}, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
