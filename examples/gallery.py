"""Draws the SVGs in docs/images again: `python examples/gallery.py [NAME ...]`."""

import os
import sys
from pathlib import Path

from modelviz.cli.main import main

PICTURES = {
    "transformer": ["transformer.py:fn"],
    "resnet": ["resnet.py:fn", "--title", "ResNet-50"],
    "seq2seq": ["seq2seq.py:fn"],
    "vae": ["vae.py:fn"],
    "train_step": ["train_step.py:fn"],
    "linen_unet": ["linen_unet.py:fn"],
    "nnx_mixer": ["nnx_mixer.py:fn"],
    "equinox_tagger": ["equinox_tagger.py:fn"],
    "torch_vit": ["torch_vit.py:fn"],
    "attention": ["transformer.py:fn", "--focus", "block_0/attention"],
    "edited": ["transformer.py:fn", "--edits", "figure.toml"],
    "slide": ["transformer.py:fn", "--page", "slide"],
    "flops": ["transformer.py:fn", "--color-by", "flops"],
}
PUBLISHED = {
    "llama3": ["input_ids=i64[B=1,T=128]"],
    "deepseek_v3": ["input_ids=i64[1,128]"],
    "whisper_small": ["input_features=f32[1,80,3000]", "decoder_input_ids=i64[1,32]"],
    "swin_tiny": ["pixel_values=f32[1,3,224,224]"],
    "stable_diffusion_unet": [
        "sample=f32[1,4,64,64]",
        "timestep=i64[1]",
        "encoder_hidden_states=f32[1,77,768]",
    ],
    "flux": [
        "hidden_states=f32[1,4096,64]",
        "encoder_hidden_states=f32[1,512,4096]",
        "pooled_projections=f32[1,768]",
        "timestep=f32[1]",
        "img_ids=f32[4096,3]",
        "txt_ids=f32[512,3]",
    ],
}
PICTURES |= {
    name: [f"published.py:{name}", *(f"--input={text}" for text in inputs)]
    for name, inputs in PUBLISHED.items()
}
DIFF = ["diff", "encoder_versions.py:before", "encoder_versions.py:after", "--title", "Encoder"]

if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    commands = {name: ["render", *words] for name, words in PICTURES.items()}
    commands |= {"diff": DIFF, "probe": ["probe", "overflow.py:fn"]}
    for name in sys.argv[1:] or commands:
        out = f"../docs/images/{name}.svg"
        main([*commands[name], "--theme", "auto", "--out", out], standalone_mode=False)
