"""Figures in documentation: a Sphinx extension and a MkDocs plugin."""
