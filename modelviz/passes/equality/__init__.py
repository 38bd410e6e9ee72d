"""What is the same computation, what repeats, and what can share one drawing."""
