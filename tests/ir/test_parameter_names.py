"""Which arrays are weights or statistics, and what a figure calls them."""

import pytest

from modelviz.ir.parameter_names import is_statistic, weight_names


@pytest.mark.parametrize(
    ("names", "layer", "short"),
    [
        (["params.head.w", "params.head.b"], "head", ("w", "b")),
        (["params.output"], "", ("output",)),
        (["params.layers.3.w"], "", ("w",)),
        (["params.a.w", "params.b.w"], "", ("w", "w")),
        (["p.scales.2"], "scales", ("scales.2",)),
    ],
)
def test_the_layer_and_the_short_names(names, layer, short):
    assert weight_names(names) == (layer, short)


def test_statistics_are_told_from_fixed_buffers():
    learned = "running_var bn/~/mean_ema/hidden batch_stats.mean weight_u cached_key opt.step"
    fixed = "mean sigma pos_u freqs_cache cos_cached max_val moving_avg_kernel step_size"
    assert all(map(is_statistic, learned.split()))
    assert not any(map(is_statistic, fixed.split()))
