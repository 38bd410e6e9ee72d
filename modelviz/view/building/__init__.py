"""Makes the boxes, frames and links of a choice."""
