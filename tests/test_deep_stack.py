"""Room on Python's stack."""

import pytest

from modelviz.deep_stack import call_with_room

resource = pytest.importorskip("resource")


def test_going_up_and_down_the_stack_takes_no_new_memory():
    def descend(depth):
        return depth and 1 + descend(depth - 1)

    def faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert all(descend(500) == 500 for _ in range(2000))
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert call_with_room(faults) < 2000  # Without the room, each descent has several.
