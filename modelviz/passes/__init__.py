"""Steps from graph to graph, with no page in mind. None changes its argument."""
