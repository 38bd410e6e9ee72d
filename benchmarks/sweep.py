"""Draws every layer and net that the frameworks ship: `python benchmarks/sweep.py [TEXT]`.

Each must fit one page, have the framework's own parameter count, and have every used input reach
an output, in the trace and in the picture. TEXT keeps the cases whose names contain it.
"""

import itertools
import sys
import warnings
from collections import Counter

import sweep_haiku
import sweep_jax
import sweep_torch
from zoo.checks import faults


def main(text=""):
    warnings.simplefilter("ignore")
    passed, failed = Counter(), 0
    for name, make in itertools.chain(sweep_haiku.cases(), sweep_jax.cases(), sweep_torch.cases()):
        if text not in name:
            continue
        try:
            found = [cause for _, cause in faults(*make())]
        except Exception as error:
            found = [f"{type(error).__name__}: {error}"[:300]]
        if found:
            print(f"{name}: {'; '.join(found)}", flush=True)
        failed += bool(found)
        passed[name.rpartition(".")[0].partition(".")[0]] += not found
    print(", ".join(f"{framework} {count}" for framework, count in passed.items()))
    print(f"{passed.total()} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
