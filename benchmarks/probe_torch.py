"""What a probe costs under PyTorch, as a Markdown table: `python benchmarks/probe_torch.py`.

Each side runs in a process of its own: once, and then three times for the median. Memory is the
process's peak. The eager run keeps nothing for a gradient, unless it takes one.
"""

import sys

from probe_timing import print_times
from run import medians, row

MODELS = {
    "gpt2": ("GPT-2, 2 × 256 tokens", (2, 256)),
    "resnet": ("ResNet-50, batch 8", (8, 3, 224, 224)),
    "gpt2-loss": ("GPT-2, 2 × 256 tokens, with its gradient", (2, 256)),
    "gpt2-small": ("GPT-2, 1 × 128 tokens", (1, 128)),
    "resnet-small": ("ResNet-50, batch 1", (1, 3, 224, 224)),
}
WITH_TORCHLENS = ("gpt2", "resnet")


def built(name):
    import torch
    import transformers

    torch.manual_seed(0)
    if name.startswith("resnet"):
        model = transformers.ResNetForImageClassification(transformers.ResNetConfig())
        return model.eval(), torch.rand(MODELS[name][1]), {}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
    tokens = torch.randint(50257, MODELS[name][1])
    return model.eval(), tokens, {"labels": tokens} if name == "gpt2-loss" else {}


def runner(side, model, x, labels):
    import torch

    if side == "probe":
        import modelviz.capture.torch.probing.run  # noqa: F401
        from modelviz import probe

        return lambda: probe(model, x, **labels).cause
    if side == "torchlens":
        import torchlens

        return torch.no_grad()(lambda: torchlens.trace(model, x).cleanup())
    if labels:
        return lambda: (model(x, **labels).loss.backward(), model.zero_grad())
    return torch.no_grad()(lambda: model(x))


def work(name, side):
    print_times(runner(side, *built(name)))


if __name__ == "__main__" and sys.argv[1:]:
    work(*sys.argv[1:])
elif __name__ == "__main__":
    for name, (title, _) in MODELS.items():
        peers = {"eager": ("the eager run", 2)}
        peers |= {"torchlens": ("TorchLens", 1)} if name in WITH_TORCHLENS else {}
        commands = ([sys.executable, __file__, name, side] for side in ("probe", *peers))
        ours, *others = medians(1, *commands)
        for (against, most), theirs in zip(peers.values(), others, strict=True):
            for stage in ("warm", "first"):
                row(f"`probe`, {title}, {stage}", against, ours[stage], theirs[stage], most)
