"""Weights that are replicated for a pmap."""

import os
import subprocess
import sys
from pathlib import Path


def test_they_count_once_and_stay_in_their_layers():
    here = Path(__file__).parent
    env = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    env["PYTHONPATH"] = str(here.parent / "support")
    done = subprocess.run(
        [sys.executable, here / "under_pmap.py"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
