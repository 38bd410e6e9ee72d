"""Keras 3, whose layers are recorded by the capture of their back end."""
