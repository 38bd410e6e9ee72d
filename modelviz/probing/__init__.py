"""What a probe has found, in words, in a table and as JSON. `capture/` does the running."""
