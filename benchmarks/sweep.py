"""Draws every layer and net that the frameworks ship: `python benchmarks/sweep.py [TEXT]`.

Each must fit one page, have the framework's own parameter count, and have every used input reach
an output, in the trace and in the picture. TEXT keeps the cases whose names contain it.
"""

import itertools
import sys
import warnings
from collections import Counter
from xml.etree import ElementTree

import sweep_haiku
import sweep_jax
import sweep_torch

from modelviz.ir.measure import params_of
from modelviz.ir.traverse import reach, successors
from modelviz.view.page import PAGES


def faults(diagram, params):
    width, height = map(float, ElementTree.fromstring(diagram.to_svg()).get("viewBox").split()[2:])
    if width > PAGES["paper"].width or height > PAGES["paper"].height:
        yield f"{width:.0f}×{height:.0f} pt"
    for is_picture, graph in ((False, diagram.graph), (True, diagram.picture)):
        where = "picture" if is_picture else "trace"
        if params_of(graph) != params:
            yield f"{params_of(graph)} parameters in the {where}, not {params}"
        after = successors(graph.all_edges())
        kinds = {node.id: node.kind for node in graph.all_nodes()}
        for node, other in itertools.product(graph.all_nodes(), repeat=2) if is_picture else ():
            after[node.id] += [other.id] * (node.covers == other.covers)  # A box and its stand-in.
        used = {edge.source for edge in graph.all_edges() if kinds[edge.source] == "input"}
        if any("output" not in map(kinds.get, reach([name], after)) for name in used):
            yield f"an input reaches no output in the {where}"


def main(text=""):
    warnings.simplefilter("ignore")
    passed, failed = Counter(), 0
    for name, make in itertools.chain(sweep_haiku.cases(), sweep_jax.cases(), sweep_torch.cases()):
        if text not in name:
            continue
        try:
            found = list(faults(*make()))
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
