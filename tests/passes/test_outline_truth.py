"""Whatever the passes recognise or leave out, the outline says what the trace does."""

import pytest
from outlines import assert_true_to
from random_graphs import random_graph


@pytest.mark.parametrize("seed", range(60))
def test_the_outline_of_a_random_graph_is_true(seed):
    assert_true_to(random_graph(seed))
