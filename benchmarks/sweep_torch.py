"""The breadth sweep's cases for the layers of torch.nn."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn

import modelviz

Made = tuple[modelviz.Diagram, int]

ROWS, TOKENS, LABELS = "f32[4,8]", "f32[2,6,8]", "i64[4]"
IMAGES = {1: "f32[2,4,8]", 2: "f32[2,4,8,8]", 3: "f32[2,4,8,8,8]"}

ELEMENTWISE = """AlphaDropout CELU Dropout ELU Flatten GELU GLU Hardshrink Hardsigmoid Hardswish
Hardtanh Identity LeakyReLU LogSigmoid Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus
Softshrink Softsign Tanh Tanhshrink FeatureAlphaDropout Softmax2d"""
PAIRED = """BCELoss BCEWithLogitsLoss CosineSimilarity HingeEmbeddingLoss HuberLoss L1Loss MSELoss
MultiLabelSoftMarginLoss PairwiseDistance PoissonNLLLoss SmoothL1Loss SoftMarginLoss"""
BY_RANK = {
    **dict.fromkeys(["Conv", "ConvTranspose"], (4, 6, 3)),
    **dict.fromkeys(["LazyConv", "LazyConvTranspose"], (6, 3)),
    **dict.fromkeys(["MaxPool", "AvgPool", "AdaptiveMaxPool", "AdaptiveAvgPool"], (2,)),
    **dict.fromkeys(["ReflectionPad", "ReplicationPad", "ZeroPad", "CircularPad"], (1,)),
    **dict.fromkeys(["BatchNorm", "InstanceNorm"], (4,)),
    **dict.fromkeys(["LazyBatchNorm", "LazyInstanceNorm", "Dropout"], ()),
    **dict.fromkeys(["LPPool", "ConstantPad"], (2, 2)),
}


def cases() -> Iterator[tuple[str, Callable[[], Made]]]:
    for name, arguments, *inputs in _layers():
        yield f"torch.nn.{name}", partial(_layer, name, arguments, inputs)


def _layers() -> Iterator[tuple[Any, ...]]:
    """A class's name, its arguments (or a function that returns them), and its inputs."""
    yield from ((name, (), IMAGES[2]) for name in ELEMENTWISE.split())
    yield from ((name, (), ROWS, ROWS) for name in PAIRED.split())
    for rank, image in IMAGES.items():
        yield from ((f"{stem}{rank}d", arguments, image) for stem, arguments in BY_RANK.items())
        yield f"MaxUnpool{rank}d", (2,), image, image.replace("f32", "i64")
    for name in ("Softmax", "Softmin", "LogSoftmax", "LayerNorm", "RMSNorm", "LazyLinear"):
        yield name, (1 if "oft" in name else 8,), ROWS
    for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold", "LocalResponseNorm"):
        yield name, (2,), IMAGES[2]
    for name in ("Upsample", "UpsamplingNearest2d", "UpsamplingBilinear2d"):
        yield name, (16,), IMAGES[2]
    for name in ("RNN", "LSTM", "GRU"):
        yield name, (8, 5, 2), TOKENS
        yield f"{name}Cell", (8, 5), ROWS
    for name in ("CrossEntropyLoss", "NLLLoss", "MultiMarginLoss"):
        yield name, (), ROWS, LABELS
    for name in ("GaussianNLLLoss", "MarginRankingLoss", "TripletMarginLoss"):
        yield name, (), ROWS, ROWS, ROWS
    yield "TripletMarginWithDistanceLoss", (), ROWS, ROWS, ROWS
    yield "KLDivLoss", (None, None, "sum"), ROWS, ROWS
    yield "CosineEmbeddingLoss", (), ROWS, ROWS, "f32[4]"
    yield "MultiLabelMarginLoss", (), ROWS, "i64[4,8]"
    yield "CTCLoss", (), "f32[6,4,8]", "i64[4,3]", LABELS, LABELS
    yield "AdaptiveLogSoftmaxWithLoss", (8, 10, [4]), ROWS, LABELS
    yield "Linear", (8, 3), ROWS
    yield "Bilinear", (8, 8, 3), ROWS, ROWS
    yield "Embedding", (10, 8), "i64[2,6]"
    yield "EmbeddingBag", (10, 8), "i64[2,6]"
    yield "Threshold", (0.1, 0.0), ROWS
    yield "Unflatten", (1, (2, 4)), ROWS
    yield "Fold", ((3, 5), 2), IMAGES[1]
    yield "GroupNorm", (2, 4), IMAGES[2]
    yield "CrossMapLRN2d", (3,), IMAGES[2]
    yield "SyncBatchNorm", (4,), IMAGES[2]
    yield "FractionalMaxPool2d", (2, 3), IMAGES[2]
    yield "FractionalMaxPool3d", (2, 3), IMAGES[3]
    yield "MultiheadAttention", (8, 2), TOKENS, TOKENS, TOKENS
    yield "TransformerEncoderLayer", (8, 2, 16), TOKENS
    yield "TransformerDecoderLayer", (8, 2, 16), TOKENS, TOKENS
    yield "TransformerEncoder", lambda: (nn.TransformerEncoderLayer(8, 2), 3, None, False), TOKENS
    yield "TransformerDecoder", lambda: (nn.TransformerDecoderLayer(8, 2), 3), TOKENS, TOKENS
    yield "Transformer", (8, 2, 3, 3, 16), TOKENS, TOKENS
    yield "Sequential", lambda: (nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2)), ROWS
    yield "DataParallel", lambda: (nn.Linear(8, 2),), ROWS


def _layer(name: str, arguments: Any, inputs: list[str]) -> Made:
    layer = getattr(nn, name)(*(arguments() if callable(arguments) else arguments))
    specs = [modelviz.spec(text) for text in inputs]
    diagram = modelviz.trace(layer, *specs)
    if name.startswith("Lazy"):
        layer(torch.zeros(specs[0].shape))
    return diagram, sum(parameter.numel() for parameter in layer.parameters())
