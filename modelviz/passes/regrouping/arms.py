"""Takes the encoder and the decoder of a U-Net apart, since a box for either would hide the U.

encoder(a, b, c, d), decoder(up, concat, e, up, concat, f, up, concat, g)
a, b, c, d, up, concat, e, up, concat, f, up, concat, g
"""

from collections import Counter, defaultdict

from modelviz.ir.traverse import ancestors, parent_map
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block
from modelviz.passes.regroup import dissolved
from modelviz.passes.regrouping.neighbours import SPATIAL
from modelviz.passes.vocabulary import is_call, is_end

_LEVELS = 3
"""A module that concatenates skips at so many resolutions is a decoder. A neck has two."""


def without_arms(root: Block) -> Block:
    """Without each such decoder, and without the modules that hold two or more of its skips."""
    steps, parents = {step.id: step for step in root.all_nodes()}, parent_map(root)
    skips: dict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
    """By a block, for each resolution at which it joins a value from outside: the source."""
    for edge in (edge for edge in root.edges if steps[edge.target].title in JOINS):
        size, source = steps[edge.target].output().shape[SPATIAL:-1][:1], steps[edge.source]
        if not size or is_end(source):
            continue
        own = {block.id for block in ancestors(edge.source, parents)}
        for block in ancestors(edge.target, parents):
            if block.id not in own and is_call(block) and not block.sharing:
                skips[block.id].setdefault(size, edge.source)
    gone = set()
    for decoder, sources in ((k, found) for k, found in skips.items() if len(found) >= _LEVELS):
        outer = {block.id for block in ancestors(decoder, parents)}
        around = (block for name in sources.values() for block in ancestors(name, parents))
        held = Counter(b.id for b in around if b.id not in outer and is_call(b) and not b.sharing)
        gone |= {decoder, *(name for name, count in held.items() if count > 1)}
    return dissolved(root, gone) if gone else root
