"""Unrolls a U that is written as a module which holds another of its class.

Level(down, Level(down, Level(conv), up), up)      Level(down, down, conv, up, up)
"""

from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Block
from modelviz.passes.regroup import dissolved
from modelviz.passes.regrouping.neighbours import SPATIAL

_LEVELS = 3
"""A module within one other of its class may be a mere wrapper."""


def unrolled(root: Block) -> Block:
    """Without the inner levels of each such module. What they held takes their place."""
    gone: set[str] = set()
    for block in (block for block in root.walk() if block.id not in gone):
        nested, level = [], block
        while way := _way_to_like(level):
            nested += way
            level = way[-1]
        levels = [one for one in (block, *nested) if one.type == block.type]
        sizes = {spec.shape[SPATIAL:][:1] for one in levels for spec in one.outputs[:1]}
        if len(levels) >= _LEVELS and len(sizes) > 1:
            gone.update(inner.id for inner in nested)
    return dissolved(root, gone) if gone else root


def _way_to_like(block: Block) -> list[Block]:
    """The one module of its class that it calls, after the list that holds it, if one does."""
    if block.kind != GraphKind.MODULE or block.idiom or block.type == "Sequential":
        return []
    ways = [[inner] for inner in block.subgraphs]
    ways += ([a, b] for a in block.subgraphs if a.type == "Sequential" for b in a.subgraphs)
    ways = [way for way in ways if (way[-1].kind, way[-1].type) == (block.kind, block.type)]
    return ways[0] if len(ways) == 1 and not any(b.sharing or b.idiom for b in ways[0]) else []
