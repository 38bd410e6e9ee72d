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


def bar_classes(page):
    return [bar.get_attribute("class") for bar in page.locator("#panel .bars button").all()]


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
        assert bar_classes(page) == ["", "", "cause"]


def in_a_row(x):
    for number in range(5):
        x = Descend(name=f"descend_{number}")(x)
    return x


def in_a_scan(x):
    return hk.scan(lambda x, _: (Descend()(x), None), x, None, length=5)[0]


@pytest.mark.parametrize("net", [in_a_row, in_a_scan])
def test_only_the_cause_has_a_full_red_bar(show, net):
    with show(modelviz.probe(net, jnp.array([4.0, 1e12]))) as page:
        page.locator("#sheet text", has_text="×5").first.click(modifiers=["Shift"])
        assert bar_classes(page) == ["", "", "cause", "non-finite", "non-finite"]
        fills = page.locator("#panel .bars button").evaluate_all(
            "bars => bars.map(bar => getComputedStyle(bar).backgroundImage)"
        )
        assert fills[2] != fills[3] == fills[4]


def test_a_nan_that_reaches_no_result_has_no_red_bar(show):
    diagram = modelviz.probe(lambda x: jnp.nan_to_num(in_a_row(x)), jnp.array([4.0, 1e12]))
    assert diagram.cause is None
    with show(diagram) as page:
        page.locator("#sheet text", has_text="×5").first.click(modifiers=["Shift"])
        assert bar_classes(page) == [""] * 5
