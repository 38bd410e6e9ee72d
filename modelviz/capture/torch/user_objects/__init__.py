"""Finding the user's modules and tensors, standing in for them, and putting them back."""
