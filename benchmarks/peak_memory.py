"""How far the estimate of peak memory is from the truth: python benchmarks/peak_memory.py [WORD]

For PyTorch the truth is measured on the CPU: the bytes of the weights, the inputs and the
optimizer's state, and the most that the allocator holds beyond them during one call. For JAX it is
what XLA's `memory_analysis()` gives for the compiled function: arguments, results and temporaries.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import modelviz

Case = tuple[str, Callable[[], tuple[int, int]]]
"""A name, and a function that gives the estimate and the truth."""


def estimate(function: Any, *args: Any) -> int:
    return modelviz.trace(function, *args).summary().total["peak_bytes"] or 0


def measured_by_torch(call: Callable[[], Any], held: list[Any]) -> int:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        call()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(str(file := Path(folder, "trace.json")))
        events = json.loads(file.read_text())["traceEvents"]
    level = peak = 0
    for event in sorted((e for e in events if e["name"] == "[memory]"), key=lambda e: e["ts"]):
        level += event["args"]["Bytes"]
        peak = max(peak, level)
    storages = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in held}
    return peak + sum(storages.values())


def analysed_by_xla(jitted: Any, *args: Any) -> int:
    sizes: Any = jitted.lower(*args).compile().memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


def torch_case(make: Callable[[], tuple[Any, Any]], is_training: bool) -> tuple[int, int]:
    import torch

    torch.manual_seed(0)
    model, x = make()
    model.train(is_training)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad])

    def forward(x: Any) -> Any:
        result = model(x)
        return result if isinstance(result, torch.Tensor) else result[0]

    def step(x: Any) -> Any:
        loss = forward(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    call = step if is_training else forward
    guess = estimate(call, x)
    with torch.set_grad_enabled(is_training):
        call(x)
        state = [t for own in optimizer.state.values() for t in own.values()]
        held = [x, *model.parameters(), *model.buffers(), *state]
        return guess, measured_by_torch(partial(call, x), held)


def torch_cases() -> Iterator[Case]:
    import peft
    import torch
    import transformers as hf
    from torch import nn

    def llama() -> Any:
        sizes = {"hidden_size": 256, "intermediate_size": 704, "num_attention_heads": 4}
        config = hf.LlamaConfig(num_hidden_layers=4, vocab_size=2000, use_cache=False, **sizes)
        return hf.LlamaForCausalLM(config)

    def mlp() -> Any:
        layers = [m for _ in range(4) for m in (nn.Linear(512, 512), nn.GELU())]
        return nn.Sequential(*layers)

    def encoder() -> Any:
        layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
        return nn.TransformerEncoder(layer, 4)

    ids, images = torch.zeros(4, 256, dtype=torch.int64), torch.zeros(8, 3, 224, 224)
    small = {"num_hidden_layers": 4, "num_attention_heads": 4, "hidden_size": 256}
    models = {
        "MLP": lambda: (mlp(), torch.zeros(4096, 512)),
        "ResNet-50": lambda: (hf.ResNetForImageClassification(hf.ResNetConfig()), images),
        "ConvNeXt-T": lambda: (hf.ConvNextModel(hf.ConvNextConfig()), images[:4].clone()),
        "ViT": lambda: (hf.ViTModel(hf.ViTConfig(intermediate_size=1024, **small)), images),
        "GPT-2": lambda: (hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False)), ids[:1].clone()),
        "BERT": lambda: (hf.BertModel(hf.BertConfig(intermediate_size=1024, **small)), ids),
        "Llama": lambda: (llama(), ids),
        "Llama with LoRA": lambda: (peft.get_peft_model(llama(), peft.LoraConfig()), ids),
        "TransformerEncoder": lambda: (encoder(), torch.zeros(4, 256, 256)),
    }
    for mode in ("inference", "train step"):
        for name, make in models.items():
            yield f"PyTorch {mode}: {name}", partial(torch_case, make, mode != "inference")


def jax_case(net: Any, spec: Any, is_training: bool, donates: bool = False) -> tuple[int, int]:
    import haiku as hk
    import jax
    import optax

    model, optimizer = hk.without_apply_rng(hk.transform_with_state(net)), optax.adamw(1e-3)
    params, state = jax.eval_shape(model.init, jax.random.key(0), spec)

    def forward(params: Any, state: Any, x: Any) -> Any:
        return model.apply(params, state, x)[0]

    def step(params: Any, state: Any, x: Any, opt_state: Any) -> Any:
        loss, grads = jax.value_and_grad(lambda p: (forward(p, state, x) ** 2).mean())(params)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state, loss

    function: Any = step if is_training else forward
    call = jax.jit(function, keep_unused=True, donate_argnums=(0, 3) if donates else ())
    args = (params, state, spec, *[jax.eval_shape(optimizer.init, params)] * is_training)
    return estimate(call, *args), analysed_by_xla(call, *args)


def jax_cases() -> Iterator[Case]:
    import haiku as hk
    import jax

    def block(x: Any) -> Any:
        width, init = x.shape[-1], hk.initializers.TruncatedNormal(0.02)
        y = hk.LayerNorm(-1, True, True)(x)
        x += hk.MultiHeadAttention(width // 64, 64, w_init=init)(y, y, y)
        y = hk.Linear(4 * width)(hk.LayerNorm(-1, True, True)(x))
        return x + hk.Linear(width)(jax.nn.gelu(y))

    def transformer(ids: Any, layers: int, width: int, words: int, wrap: Any = None) -> Any:
        table = hk.Embed(words, width)
        x = table(ids)
        if wrap:
            return wrap(block)(x) @ table.embeddings.T
        for _ in range(layers):
            x = block(x)
        return x @ table.embeddings.T

    def lstm(x: Any) -> Any:
        core = hk.LSTM(256)
        return hk.dynamic_unroll(core, x, core.initial_state(x.shape[1]))[0]

    def floats(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, "float32")

    ids, stack = jax.ShapeDtypeStruct((4, 256), "int32"), hk.layer_stack(6)
    small = partial(transformer, layers=4, width=256, words=2000)
    models = {
        "MLP": (lambda x: hk.nets.MLP([512] * 4, activation=jax.nn.gelu)(x), floats(4096, 512)),
        "ResNet-50": (lambda x: hk.nets.ResNet50(1000)(x, True), floats(8, 224, 224, 3)),
        "MobileNet": (lambda x: hk.nets.MobileNetV1()(x, True), floats(8, 224, 224, 3)),
        "GPT-2": (partial(transformer, layers=12, width=768, words=50257), ids),
        "transformer": (small, ids),
        "transformer in a scan": (partial(small, wrap=stack), ids),
        "the same with remat": (partial(small, wrap=lambda f: stack(hk.remat(f))), ids),
        "LSTM": (lstm, floats(128, 32, 256)),
    }
    modes = {"inference": [False], "train step": [True], "donating train step": [True, True]}
    for mode, flags in modes.items():
        for name, (net, spec) in models.items():
            yield f"JAX {mode}: {name}", partial(jax_case, net, spec, *flags)


def report(cases: Iterable[Case], word: str = "") -> None:
    errors: dict[str, list[float]] = {}
    for name, run in cases:
        if word in name:
            guess, truth = run()
            errors.setdefault(name.partition(":")[0], []).append(error := guess / truth - 1)
            print(
                f"{name:48} {guess / 1e6:9.1f} MB {truth / 1e6:9.1f} MB {error:+7.1%}", flush=True
            )
    for name, own in errors.items():
        median = statistics.median(map(abs, own))
        print(f"{name}: median error {median:.1%}, from {min(own):+.1%} to {max(own):+.1%}")


if __name__ == "__main__":
    report((case for cases in (torch_cases, jax_cases) for case in cases()), *sys.argv[1:2])
