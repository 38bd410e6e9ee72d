"""The first record: what a model did. Its types, the measures of it, and the trace file."""
