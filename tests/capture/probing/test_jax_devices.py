"""A probe within a shard_map or pmap."""

import os
import subprocess
import sys
from pathlib import Path

import jax  # noqa: F401
import pytest

from modelviz.capture.minimums import is_before


@pytest.mark.skipif(is_before("jax", "0.8"), reason="older JAX runs a pmap as one op")
def test_values_gradients_and_causes_are_of_all_devices():
    env = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    script = Path(__file__).with_name("on_devices.py")
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
