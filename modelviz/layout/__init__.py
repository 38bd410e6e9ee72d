"""From a view to a scene: where each box, line and word lies on the page."""
