"""Sweeps one library and rewrites the gallery: `python -m benchmarks.zoo transformers`.

A model that has a result already is passed over, so a run resumes where the last one stopped.
"""

import argparse
import gc
import os
import random
import sys
import warnings
from pathlib import Path

from modelviz.api import trace_request

from .gallery import write_gallery
from .libraries import LIBRARIES
from .results import Result, read_all, tally
from .trial import in_child


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("names", nargs="*", help="try only these, even if they have results")
    parser.add_argument("--failures", action="store_true", help="try only what has failed")
    parser.add_argument("--sample", type=int, help="only so many, the same ones each time")
    parser.add_argument("--seconds", type=int, default=120, help="CPU time for each model")
    parser.add_argument("--gigabytes", type=int, default=4, help="memory for each model")
    parser.add_argument("--out", type=Path, default=Path("build/zoo"))
    return parser.parse_intermixed_args()


def main() -> bool:
    options = _options()
    os.environ["HF_HUB_OFFLINE"] = "1"  # A default config may name a backbone on the Hub.
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(20_000)  # As the command does.
    library, folder = LIBRARIES[options.library](), options.out
    names = sorted(library.names())
    if unknown := set(options.names) - set(names):
        sys.exit(f"The sweep of {options.library} has no {', '.join(sorted(unknown))}.")
    random.Random(0).shuffle(names)  # So that a run that is cut short is a fair sample.
    known = {result.name: result.verdict for result in read_all(folder, options.library)}
    wanted = "fails" if options.failures else None
    sample = names[: options.sample]
    todo = options.names or [name for name in sample if known.get(name) == wanted]

    trace_request(library.request(library.small)).to_svg()  # Imports what every child would.
    gc.freeze()  # Or each child would copy the parent's memory by collecting it.
    (folder / options.library).mkdir(parents=True, exist_ok=True)
    for name in todo:
        blank = Result(options.library, name)
        if name not in known and not options.names and blank.file(folder).exists():
            continue  # Another run has tried it meanwhile.
        result = in_child(library, blank, folder, options.seconds, options.gigabytes << 30)
        print(f"{name} {result.verdict} in {result.seconds} s. {result.cause}", flush=True)

    results = [result for result in read_all(folder, options.library) if result.name in sample]
    print(f"{options.library}, {len(results)} of {len(names)} tried: {tally(results)}")
    print(f"See {write_gallery(folder)}")
    return any(result.verdict == "fails" for result in results)


if __name__ == "__main__":
    sys.exit(main())
