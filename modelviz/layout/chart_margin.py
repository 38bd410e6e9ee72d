"""A probe's charts in columns at the right of a panel, each level with its box or frame.

So they can be large, and compared down the page. That takes one column of boxes. Inputs, outputs
and boxes that stand side by side keep their charts inside, where it is clear whose they are.
"""

from collections import Counter
from collections.abc import Mapping, Set
from itertools import accumulate

from modelviz.layout.arrangements.columns import Arrangement
from modelviz.layout.charts import IN_MARGIN, Row, rows_of
from modelviz.layout.flow import Flow
from modelviz.layout.looks import faded
from modelviz.layout.scene import Mark, Rect, Text
from modelviz.layout.text import NORMAL, width_of
from modelviz.view.records import Box, Form, Topic

_GUTTER = 12
"""Before each column."""
_TEXT_WIDTH = 1.15
"""How much wider than the text in a box a chart may be."""
_HEADINGS = {Topic.VALUES: "Output", Topic.GRADIENT: "Gradient norm"}


def set_apart(flow: Flow, arrangement: Arrangement) -> frozenset[str]:
    """The ids of the boxes and frames whose charts can go to a margin. None do if that would leave
    most inside."""
    charted = [item for item in flow.top.walk() if item.charts and item.form != Form.END]
    if not charted or len(arrangement.columns) != 1:
        return frozenset()
    rows = {
        k: row for k, row in arrangement.columns[0].rows.items() if flow.boxes[k].form != Form.END
    }
    crowd, alone = Counter(rows.values()), set()
    for item in charted:
        inside = [item] if isinstance(item, Box) else item.boxes()
        own = [rows[box.id] for box in inside if box.id in rows]
        if own and own.count(min(own)) == crowd[min(own)]:
            alone.add(item.id)
    return frozenset(alone if 2 * len(alone) > len(charted) else ())


class ChartMargin:
    def __init__(self, flow: Flow, apart: Set[str], text_width: float) -> None:
        self._items = [item for item in flow.top.walk() if item.id in apart]
        charts = [(item.id, chart) for item in self._items for chart in item.charts]
        topics = [topic for topic in _HEADINGS if any(c.topic == topic for _, c in charts)]
        most = text_width * _TEXT_WIDTH / (1.6 if topics[1:] else 1)
        self._columns: list[dict[str, Row]] = []
        for topic in topics:
            own = {name: chart for name, chart in charts if chart.topic == topic}
            rows = rows_of([*own.values()], most, IN_MARGIN)
            self._columns.append(dict(zip(own, rows, strict=True)))
        has_room = any(box.form == Form.END and not flow.rows[k] for k, box in flow.boxes.items())
        by_copy = ", copy by copy" * (len(topics) == 1 and any(c.bars for _, c in charts))
        self._headings = [(_HEADINGS[topic] + by_copy) * has_room for topic in topics]
        widths = (
            max(width_of(heading, NORMAL, True), *(row.width for row in column.values())) + _GUTTER
            for heading, column in zip(self._headings, self._columns, strict=True)
        )
        *self._starts, self.width = accumulate(widths, initial=0.0)

    def marks(self, left: float, places: Mapping[str, Rect]) -> list[Mark]:
        """`places` has the boxes and the titles of the frames. No chart overlaps the one above."""
        marks: list[Mark] = []
        for start, heading, column in zip(self._starts, self._headings, self._columns, strict=True):
            x, bottom = left + start + _GUTTER, 1.5 * NORMAL * bool(heading)
            marks += [Text((x, 1.2 * NORMAL), heading, NORMAL, "text", True, False)] * bool(heading)
            for item in sorted(self._items, key=lambda item: places[item.id].top):
                if row := column.get(item.id):
                    top = max(places[item.id].centre[1] - row.height / 2, bottom)
                    marks += faded(row.marks(x, top)) if item.is_faded else row.marks(x, top)
                    bottom = top + row.height
        return marks
