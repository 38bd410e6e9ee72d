"""Lines of the overview that would carry several tensors from one closed box."""

from collections import Counter, defaultdict

from modelviz.ir.specs import Spec
from modelviz.ir.traverse import reach
from modelviz.view.labels.phrases import shape_text
from modelviz.view.records import Calling, Form, Panel


def show_bundles(panel: Panel, has_shapes: bool) -> None:
    """Two streams get a line each, with its shape. The skips of a container say how many they are.

    `[1, 256, 3072]` and `[1, 4096, 3072]`     two lines
    `[1, 320, 64, 64]` twice                   one line, "2 skips"
    """
    boxes, links = {box.id: box for box in panel.content.boxes()}, []
    counts = Counter(link.source for link in panel.links)
    after: dict[str, list[str]] = defaultdict(list)
    specs: dict[str, set[Spec]] = defaultdict(set)
    for link in panel.links:
        after[link.source] += [link.target] * (not link.loop)
        specs[link.source].update(link.specs)
    for link in panel.links:
        source, target = boxes[link.source], boxes[link.target]
        is_plain = source.form == Form.CLOSED and not (link.loop or link.is_saved or link.tone)
        is_pair = (
            len({spec.shape for spec in link.specs}) == len(link.specs) == len(link.values) == 2
        )
        if is_plain and is_pair and counts[link.source] == 1 and target.form != Form.END:
            for spec in link.specs[::-1]:  # The second line is laid at the left.
                name = shape_text(spec) * has_shapes
                links.append(link._replace(specs=(spec,), values=frozenset([spec]), name=name))
            source.shape = ""
        elif is_plain and source.calling == target.calling == Calling.HELD:
            later = reach([name for name in after[link.source] if name != link.target], after)
            name = f"{len(link.values)} {'skips' if link.target in later else 'tensors'}"
            links.append(link._replace(name=name * (len(link.values) > 1)))
        else:
            links.append(link)
            if is_plain and link.specs == (source.result,) and len(specs[link.source]) > 1:
                source.shape = source.shape or shape_text(source.result) * has_shapes
    panel.links = links
