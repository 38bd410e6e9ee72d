"""What one call of a PyTorch function does: its operands, settings, kernels and cost."""
