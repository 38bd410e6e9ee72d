"""From a graph to what a reader is shown: which blocks are open, and what each box says."""
