"""Deciding which item of the new model each item of the old one has become."""
