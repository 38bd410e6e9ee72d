"""Which state is learned."""

from modelviz.capture.parameter_names import is_statistic


def test_statistics_are_told_from_fixed_buffers():
    learned = "running_var bn/~/mean_ema/hidden batch_stats.mean weight_u cached_key opt.step"
    fixed = "mean sigma pos_u freqs_cache cos_cached max_val moving_avg_kernel step_size"
    assert all(map(is_statistic, learned.split()))
    assert not any(map(is_statistic, fixed.split()))
