"""Two residual streams side by side, each starting at the top, though one waits for the other."""

from collections import Counter
from collections.abc import Iterator

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.flow import Flow
from modelviz.layout.placing.straight_lines import tracks
from modelviz.view.records import Form

_FEWEST_SUMS = 2
"""A track with so many residual sums is a stream."""


def as_tracks(flow: Flow) -> Iterator[Arrangement]:
    """Nothing if the streams advance together, since one column then has them abreast."""
    _, track = tracks(flow.boxes, sorted(flow.forward, key=lambda link: flow.rows[link.target]))
    sums = [name for name, box in flow.boxes.items() if box.form == Form.SUM]
    counts = Counter(track[name] for name in sums)
    streams = [name for name, count in counts.items() if count >= _FEWEST_SUMS]
    if len(streams) != 2 or any(around[1:] for around in flow.around.values()):
        return
    first, second = ([flow.rows[name] for name in sums if track[name] == s] for s in streams)
    if max(first) < min(second):
        boxes = flow.boxes.values()
        sides = (
            [b for b in boxes if (track[b.id] == streams[1]) == side] for side in (False, True)
        )
        yield Arrangement([Column(flow.rows_of(side, flow.top)) for side in sides])
