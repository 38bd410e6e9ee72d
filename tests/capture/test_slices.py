"""A slice has one text, however it was written."""

import numpy as np
import pytest
from numpy import s_
from older import needs

import modelviz
from modelviz.capture.slices import part_text


@pytest.mark.parametrize(
    ("index", "text"),
    [
        (s_[0, ...], "[0]"),
        (s_[:, 0], "[:,0]"),
        (s_[:, :1, None], "[:,0]"),
        (s_[..., 7], "[:,:,-1]"),
        (s_[None, ..., -1], "[:,:,-1]"),
        (s_[:, 2:99], "[:,2:]"),
        (s_[:, :-2], "[:,:4]"),
        (s_[..., 1:8:2], "[:,:,1::2]"),
        (s_[:, 0:6], ""),
        (s_[:, np.arange(2)], ""),
        (s_[:, True], ""),
    ],
)
def test_part_text(index, text):
    assert part_text((4, 6, 8), index) == text


@needs("jax", "0.10")  # Earlier versions compute a negative index when they run.
def test_the_tooltip_says_the_part():
    diagram = modelviz.trace(lambda x: x[:, -1] ** 2, modelviz.spec("f32[4,6,8]"))
    assert "[:,-1]" in diagram.to_svg().replace("&#45;", "-")
