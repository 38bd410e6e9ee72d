"""How well a choice fits its page."""

import math

from msgspec import Struct

from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.records import Form

MOST_PANELS = 8
"""A reader cannot take in more."""


class Room(Struct, frozen=True):
    builder: Builder
    fitting: Fitting
    most_boxes: int
    """The number of boxes beyond which nothing fits."""

    def strain(self, choice: Choice, most: float = math.inf) -> float:
        """Infinite if it does not fit, or strains the page by more than `most`."""
        sheets = self.builder.sheets(choice)
        count = sum(1 for sheet in sheets for _ in sheet.top.boxes())
        if count > self.most_boxes or len(sheets) > 1 + MOST_PANELS:
            return math.inf
        view = self.builder.view(choice)
        count = sum(box.form != Form.PORT for box in view.boxes())
        return self.fitting.strain(view, most) if count <= self.most_boxes else math.inf

    def fits(self, choice: Choice, most: float = math.inf) -> bool:
        return self.strain(choice, most) < math.inf
