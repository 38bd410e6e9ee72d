"""Watching a run, and turning its ops and module calls into a graph."""
