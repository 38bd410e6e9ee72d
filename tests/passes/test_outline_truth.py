"""Whatever the passes recognise or leave out, the outline says what the trace does."""

import copy
import random
from functools import cache

import pytest
from outlines import assert_true_to, damaged
from random_graphs import random_graph

import modelviz


@pytest.mark.parametrize("seed", range(60))
def test_the_outline_of_a_random_graph_is_true(seed):
    assert_true_to(random_graph(seed))


@cache
def real_trace(name):
    torch, library = map(pytest.importorskip, ("torch", "transformers"))
    small = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 1}
    ids = {"input_ids": modelviz.spec("i64[1,6]")}
    image = {"pixel_values": modelviz.spec("f32[1,3,32,32]")}
    config, inputs = {
        "Mixtral": ({**small, "num_key_value_heads": 2}, ids),
        "T5Encoder": ({"num_layers": 2, "attn_implementation": "eager"}, ids),
        "Swin": (
            {"image_size": 32, "window_size": 2, "depths": [2, 1], "num_heads": [3, 6]},
            image,
        ),
    }[name]
    model = getattr(library, f"{name}Model")
    with torch.device("meta"):
        built = model(model.config_class(**config)).eval()
    return modelviz.trace(built.bfloat16() if name == "Mixtral" else built, **inputs).graph


@pytest.mark.parametrize("name", ["Mixtral", "T5Encoder", "Swin"])
def test_the_outline_of_a_model_with_random_faults_is_true(name):
    """Near misses by the hundred: most of each idiom is still there, but not all."""
    for seed in range(25):
        assert_true_to(damaged(copy.deepcopy(real_trace(name)), random.Random(seed)))
