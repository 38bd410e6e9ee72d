"""Published models at their true sizes, built from configs. Nothing is downloaded.

They need Transformers, and the last two need Diffusers.
"""

import transformers as hf


def llama3():
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    return hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=8, **sizes)).eval()


def deepseek_v3():
    return hf.DeepseekV3ForCausalLM(hf.DeepseekV3Config()).eval()


def whisper_small():
    sides = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 12), ("attention_heads", 12), ("ffn_dim", 3072))
    }
    return hf.WhisperForConditionalGeneration(hf.WhisperConfig(d_model=768, **sides)).eval()


def swin_tiny():
    return hf.SwinForImageClassification(hf.SwinConfig(num_labels=1000)).eval()


def stable_diffusion_unet():
    from diffusers import UNet2DConditionModel

    return UNet2DConditionModel(cross_attention_dim=768).eval()


def flux():
    from diffusers import FluxTransformer2DModel

    return FluxTransformer2DModel().eval()
