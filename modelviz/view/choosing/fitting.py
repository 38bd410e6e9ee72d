"""What choosing asks of the layout."""

from modelviz.view.records import Panel, View


class Fitting:
    """A page on which nothing is measured, and so everything fits. `Layout` is a real one."""

    def strain(self, view: View, most: float) -> float:
        """How badly it fits: 0 if with ease; infinite if not at all, or with more than `most`."""
        return 0

    def reading_order(self, view: View) -> list[Panel]:
        """Its lettered panels, as a reader meets them on the page."""
        return view.panels[1:]
