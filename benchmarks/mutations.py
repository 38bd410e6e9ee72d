"""How many changes diff misses or a fold hides, and how many rewrites diff takes for changes.

python benchmarks/mutations.py [torch|jax] [COUNT] [FIRST_SEED]
"""

import itertools
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

import mutations
import rewrites


def mutate(framework: str, count: int, first: int) -> None:
    """Tries seeds until `count` mutations have changed the model's output."""
    build, tally = getattr(mutations, f"in_{framework}"), Counter[str]()
    for seed in itertools.count(first):
        if tally["changed the output"] >= count:
            break
        verdict = mutations.judge(build, seed)
        faults = {
            "missed by diff": verdict.differs and not verdict.reported,
            "hidden by a fold": verdict.differs and verdict.hidden,
            "not seen in the figure": verdict.differs and verdict.unseen,
            "equal stacks not folded": not verdict.was_folded,
        }
        tally.update({"tried": 1, "changed the output": int(verdict.differs)})
        tally.update({name: int(is_fault) for name, is_fault in faults.items()})
        for name in filter(faults.get, faults):
            print(f"{framework}, seed {seed}, {name}: {verdict.report}\n", flush=True)
        changed = tally["changed the output"]
        if verdict.differs and (changed % 100 == 0 or changed == count):
            counts = ", ".join(f"{number} {name}" for name, number in tally.items())
            print(f"{framework}: {counts}", flush=True)


def rewrite(framework: str) -> None:
    pairs = rewrites.BOTH + getattr(rewrites, framework.upper())
    false = [pair for pair in pairs if rewrites.report(framework, pair)]
    print(f"{framework}: {len(false)} of {len(pairs)} equivalent rewrites are reported as changes")
    for before, after in false:
        print(f"    {before}  →  {after}")


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[2:], *("1000", "0")[len(sys.argv[2:]) :]])
    for framework in sys.argv[1:2] or ["torch", "jax"]:
        rewrite(framework)
        mutate(framework, count, first)
