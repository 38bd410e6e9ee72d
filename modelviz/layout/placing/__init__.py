"""Gives the boxes and frames of one panel their places."""
