"""What follows from a trace alone: which weights learn, how it is sharded, its peak memory."""
