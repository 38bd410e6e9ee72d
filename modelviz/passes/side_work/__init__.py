"""Masks, positions and reshapes: what a figure leaves out, and how it still counts."""
