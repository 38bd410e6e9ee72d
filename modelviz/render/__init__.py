"""Writes a scene as SVG, PDF or PNG, and a view as DOT or Mermaid."""
