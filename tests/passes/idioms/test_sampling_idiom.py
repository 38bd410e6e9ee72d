"""The sample of a variational autoencoder."""

from twins import in_both, in_torch, mentions


def test_a_mean_and_a_spread():
    def formula(f, x):
        mean, log_variance = f.split(f.linear(x, 8), 2)
        return mean + f.exp(0.5 * log_variance) * f.normal(mean.shape)

    assert in_both(formula) == ["Linear, 8", "sample from a Gaussian"]


def test_noise_of_a_fixed_size_is_none():
    assert not mentions(in_torch(lambda f, x: f.linear(x, 8) + 0.1 * f.normal(x.shape)), "sample")


def test_noise_with_a_learned_scale_is_no_sample():
    found = in_both(lambda f, x: f.linear(x, 8) + f.weight(1) * f.normal(x.shape))
    assert found[-1] == "add scaled noise"
