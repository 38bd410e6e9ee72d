"""The diff: which items of two versions correspond, and what changed between them."""
