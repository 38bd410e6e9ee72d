"""One piece of work for run.py, in a process of its own: `python work.py NAME [ARGUMENT]...`.

A piece that leaves its imports out prints the times and peak memory of its stages, as JSON.
"""

import contextlib
import gc
import json
import os
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
INPUTS = {"resnet": ((1, 224, 224, 3), "float32"), "transformer": ((1, 128), "int32")}


def _initialised(name):
    import haiku as hk
    import jax

    model = hk.transform_with_state(runpy.run_path(str(EXAMPLES / f"{name}.py"))["fn"])
    x, key = jax.ShapeDtypeStruct(*INPUTS[name]), jax.random.key(0)
    return model, (*jax.eval_shape(model.init, key, x), key, x)


def jaxpr(name):
    """The least that any tool must do."""
    import jax

    model, arguments = _initialised(name)
    jax.make_jaxpr(model.apply)(*arguments)


def haiku_dot(name):
    import haiku as hk

    model, arguments = _initialised(name)
    source = hk.experimental.abstract_to_dot(model.apply)(*arguments)
    with contextlib.suppress(subprocess.TimeoutExpired):  # On the transformer it takes minutes.
        subprocess.run(
            ["dot", "-Tsvg", "-ohaiku.svg"], input=source.encode(), check=True, timeout=20
        )


def gpt2():
    import transformers

    return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))


def bert():
    import transformers

    return transformers.BertModel(transformers.BertConfig())


def llama70b():
    import transformers

    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "vocab_size": 128256}
    counts = {"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(**sizes, **counts, use_cache=False)
    return transformers.LlamaForCausalLM(config)


def pytorch(tool, name):
    """From calling the factory to the SVG. Each peer is used as its README shows."""
    import torch
    from transformers import BertModel, GPT2LMHeadModel  # noqa: F401

    factory, tokens = globals()[name], torch.zeros(1, 128, dtype=torch.long)
    if tool == "modelviz":
        import modelviz.targets.code_targets  # noqa: F401
        from modelviz.targets.tracing import trace_target

        start = _clocks()
        trace_target(f"{__file__}:{name}", ["i64[1,128]"]).save("ours.svg")
    elif tool == "torchview":
        from torchview import draw_graph

        start = _clocks()
        device = "cpu" if name == "gpt2" else "meta"  # GPT-2's mask reads a value.
        draw_graph(factory(), input_data=tokens, device=device).visual_graph.pipe(format="svg")
    elif tool == "bare":  # It records and draws nothing.
        start = _clocks()
        with torch.device("meta"):
            mask = torch.ones(1, 1, 128, 128, dtype=torch.bool)  # To make one, GPT-2 reads a value.
            factory()(tokens.to("meta"), attention_mask=mask)
    else:
        import torchlens

        start = _clocks()
        log = torchlens.trace(factory().eval(), tokens)
        log.draw(vis_outpath="lens", vis_fileformat="svg", vis_save_only=True)
    print(json.dumps({"all": [*_since(start), _peak()]}))


def scaling(blocks):
    """Each stage on a residual network. Memory is the peak so far, above that of the imports."""
    import haiku as hk
    import jax

    import modelviz

    def net(x, count, odd):
        for i in range(count):
            activation = jax.nn.gelu if i == odd else jax.nn.relu
            x = x + activation(hk.Linear(32, name=f"block_{i}")(x))
        return x

    def capture(count, odd=None):
        return modelviz.trace(net, modelviz.spec("f32[4,32]"), count, odd)

    stages, floor = {}, 0

    def stage(name, work, *arguments):
        gc.collect()  # No stage pays for the garbage of the one before.
        start = _clocks()
        result = work(*arguments)
        stages[name] = [*_since(start), _peak() - floor]
        return result

    for count in (6, int(blocks)):  # The first round pays for the imports.
        floor = _peak()
        old = stage("capture", capture, count)
        stage("folding", old.to_svg)
        stage("HTML", old.to_bytes, "html")
        new = capture(count, odd=count // 2)
        stage("diff", lambda *both: modelviz.diff(*both).to_bytes("svg"), old, new)
    print(json.dumps(stages))


def _clocks():
    """The time of day, and the CPU time of this process and of its children."""
    return time.perf_counter(), sum(os.times()[:4])


def _since(start):
    return [now - then for now, then in zip(_clocks(), start, strict=True)]


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
