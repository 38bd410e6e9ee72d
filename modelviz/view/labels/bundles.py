"""What the lines of the overview carry, where a closed box gives several tensors."""

from collections import defaultdict
from collections.abc import Mapping

from modelviz.ir.specs import Spec
from modelviz.ir.traverse import reach
from modelviz.passes.records import Block
from modelviz.view.labels.phrases import shape_text
from modelviz.view.records import Box, Calling, Form, Link, Panel


def show_bundles(panel: Panel, has_shapes: bool) -> None:
    """Two streams get a line each, with a name. The skips of a container say how many they are.

    `[1, 256, 3072]` and `[1, 4096, 3072]`     two lines
    `[1, 320, 64, 64]` twice                   one line, "2 skips"
    """
    boxes, fans, links = {box.id: box for box in panel.content.boxes()}, defaultdict(list), []
    for link in panel.links:
        fans[link.source].append(link)
    after = {name: [link.target for link in fan if not link.loop] for name, fan in fans.items()}
    for link in panel.links:
        source, target, fan = boxes[link.source], boxes[link.target], fans[link.source]
        if source.form != Form.CLOSED or link.loop or link.is_saved or link.tone:
            links.append(link)
        elif _is_pair(link) and not fan[1:] and target.form != Form.END:
            given = [spec for k in panel.links if k.target == source.id for spec in k.specs]
            given = [] if target.title.startswith("concat") else given  # Its label has the order.
            links += _parted(link, given, _stream_names(source, link, has_shapes))
            source.shape = ""
        elif source.calling == target.calling == Calling.HELD or _are_rows(source, target, link):
            links.append(_counted(link, after))
        elif target.is_parallel and len(link.values) > 1:
            links.append(link._replace(name=f"{len(link.values)} tensors"))
            source.shape = source.shape * bool(fan[1:] and link != fan[0])
        else:
            links.append(link)
            if link.specs == (source.result,) and any(k.specs != link.specs for k in fan):
                source.shape = source.shape or shape_text(source.result)
    panel.links = links


def _are_rows(source: Box, target: Box, link: Link) -> bool:
    """Whether both are rows of blocks, and it has a value for each block of the first."""
    return len(target.uses) >= len(source.uses) == len(link.values) > 2


def _is_pair(link: Link) -> bool:
    return len({spec.shape for spec in link.specs}) == len(link.specs) == len(link.values) == 2


def _stream_names(source: Box, link: Link, has_shapes: bool) -> dict[Spec, str]:
    """Each has the name of the one argument of its shape, as the ports of the box's panel do; or
    else its shape."""
    block = source.uses[0]
    inputs = block.inputs if isinstance(block, Block) and source.calls else {}
    names = {spec: name for name, spec in inputs.items() if spec in link.specs}
    if sum(spec in link.specs for spec in inputs.values()) == len(names) == len(link.specs):
        return names
    return {spec: shape_text(spec) * has_shapes for spec in link.specs}


def _parted(link: Link, given: list[Spec], names: dict[Spec, str]) -> list[Link]:
    """Each keeps the side on which it was `given`. The last comes first, since the second line is
    laid at the left."""
    specs = sorted(link.specs, key=given.index) if {*link.specs} <= {*given} else link.specs
    return [
        link._replace(specs=(spec,), values=frozenset([spec]), name=names[spec])
        for spec in reversed(specs)
    ]


def _counted(link: Link, after: Mapping[str, list[str]]) -> Link:
    """Its tensors are skips if a longer way leads to its target too."""
    if len(link.values) < 2:
        return link
    later = reach([name for name in after[link.source] if name != link.target], after)
    return link._replace(
        name=f"{len(link.values)} {'skips' if link.target in later else 'tensors'}"
    )
