"""Building a PyTorch model without allocating its weights."""
