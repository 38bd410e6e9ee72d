"""`timm:` and `torchvision:`. `test_libraries.py` runs this with those two on the path."""

import subprocess
import sys

import pytest
import torch

from modelviz import ModelvizError
from modelviz.capture.libraries.vision import from_torchvision
from modelviz.targets.tracing import trace_target

if subprocess.run([sys.executable, "-c", "import torchvision"], capture_output=True).returncode:
    for op in ("nms", "qnms"):  # Its compiled ops do not match this PyTorch, and are not needed.
        torch.library.define(f"torchvision::{op}", "(Tensor a, Tensor b, float c) -> Tensor")


def facts(target, *inputs):
    graph = trace_target(target, inputs).graph
    assert not graph.remark
    return graph.params, [node.output() for node in graph.nodes if node.kind == "input"]


@pytest.mark.parametrize(
    ("target", "params", "shape"),
    [
        ("timm:resnet50", 25_557_032, "1,3,224,224"),
        ("timm:resnet18.a3_in1k", 11_689_512, "1,3,160,160"),
        ("timm:vit_tiny_patch16_224(img_size=32, in_chans=1, depth=1)", 688_744, "1,1,32,32"),
        ("timm:create_model('resnet18', num_classes=0)", 11_176_512, None),
        ("torchvision:vit_b_16", 86_567_656, "1,3,224,224"),
        ("torchvision:vit_b_16(image_size=32)", 86_420_200, "1,3,32,32"),
        ("torchvision:resnet18(num_classes=10)", 11_181_642, "1,3,224,224"),
        ("torchvision:models.resnet18", 11_689_512, None),
        ("torchvision:r3d_18", 33_371_472, "1,3,16,112,112"),
        ("torchvision:lraspp_mobilenet_v3_large", 3_221_538, "1,3,520,520"),
    ],
)
def test_the_published_count_and_size(target, params, shape):
    inputs = [] if shape else ["f32[2,3,32,32]"]
    assert facts(target, *inputs) == (params, [f"f32[{shape or '2,3,32,32'}]"])


def test_an_input_replaces_the_usual_one():
    assert facts("timm:resnet18", "f32[4,3,64,64]")[1] == ["f32[4,3,64,64]"]


def test_detectors_take_a_list_and_flow_takes_two_images():
    assert from_torchvision("fasterrcnn_resnet50_fpn", {})[1](None) == (["f32[3,800,800]"],)
    assert from_torchvision("raft_small", {})[1](None) == ("f32[1,3,368,496]",) * 2


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("timm:resnet5O", "Did you mean 'resnet50'"),
        ("timm:resnet50.a1_in1", "no weights .* Did you mean 'resnet50.a1_in1k'"),
        ("timm:hf-hub:org/model", "names no model"),
        ("torchvision:vit_b16", "Did you mean 'vit_b_16'"),
        ("torchvision:resnet18(10)", "Name each argument"),
        ("torchvision:resnet18(classes=10)", "cannot build .* 'classes'"),
    ],
)
def test_a_mistake(target, message):
    with pytest.raises(ModelvizError, match=message):
        trace_target(target)
