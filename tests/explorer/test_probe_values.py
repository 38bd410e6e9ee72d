"""The explorer of a probe whose values are extreme."""

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from explorer_page import box

import modelviz


@pytest.fixture
def float64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


class Descend(hk.Module):
    """Three in a row take 4 to 1.39, to 0 and to -inf."""

    def __call__(self, x):
        return jnp.log(jnp.floor(x))


def test_the_lowest_float64_does_not_stop_the_page(show, float64):
    """Masks are filled with it, and to four digits it is too large for a float."""
    diagram = modelviz.probe(lambda x: jnp.tanh(x), jnp.array([np.finfo("float64").min, 1]))
    with show(diagram) as page:
        box(page, "x").click(modifiers=["Shift"])
        assert "-1.80e308" in page.inner_text("#panel .values")


def test_the_copy_in_which_minus_infinity_is_the_cause_has_a_red_bar(show):
    def net(x):
        for number in range(3):
            x = Descend(name=f"descend_{number}")(x)
        return x

    with show(modelviz.probe(net, jnp.array([4.0, 1e12]))) as page:
        page.locator("#sheet text", has_text="×3").first.click(modifiers=["Shift"])
        bars = page.locator("#panel .bars button").all()
        assert [bar.get_attribute("class") for bar in bars] == ["", "", "bad"]
