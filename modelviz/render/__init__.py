"""Writes a scene as SVG, PDF, PNG, draw.io or TikZ, and a view as DOT or Mermaid."""
