"""Noticing the calls of modules and functions, each of which becomes a subgraph."""
