"""What a figure calls the weights of a plain function."""

import pytest

from modelviz.ir.parameter_names import weight_names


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
