"""What a probe costs under JAX, as a Markdown table: `python benchmarks/probe_jax.py`.

Each side runs in a process of its own: once to compile, and then three times for the median.
A probe's time includes tracing the model. Memory is the process's peak.
"""

import runpy
import sys

from probe_timing import print_times
from run import HERE, medians, row

MODELS = {
    "transformer": ("GPT-2, 4 × 256 tokens", (4, 256)),
    "resnet": ("ResNet-50, batch 8", (8, 224, 224, 3)),
}


def work(name, side):
    import haiku as hk
    import jax
    import numpy as np

    import modelviz

    model = hk.transform_with_state(runpy.run_path(f"{HERE.parent}/examples/{name}.py")["fn"])
    draw, shape = np.random.default_rng(0), MODELS[name][1]
    x = jax.numpy.asarray(draw.integers(0, 50257, shape) if len(shape) == 2 else draw.random(shape))

    def filled(like):
        values = draw.standard_normal(like.shape, "float32")
        return jax.numpy.asarray(values * 0.02 if like.ndim > 1 else abs(values), like.dtype)

    params, state = jax.tree.map(filled, jax.eval_shape(model.init, jax.random.key(0), x))

    def probe():
        assert modelviz.probe(model.apply, params, state, None, x).cause is None

    def eager():
        jax.block_until_ready(model.apply(params, state, None, x))

    print_times(probe if side == "probe" else eager)


if __name__ == "__main__" and sys.argv[1:]:
    work(*sys.argv[1:])
elif __name__ == "__main__":
    for name, (title, _) in MODELS.items():
        commands = ([sys.executable, __file__, name, side] for side in ("probe", "eager"))
        ours, plain = medians(1, *commands)
        for stage in ("warm", "first"):
            row(f"`probe`, Haiku {title}, {stage}", "the eager run", ours[stage], plain[stage], 2)
