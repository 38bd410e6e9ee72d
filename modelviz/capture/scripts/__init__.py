"""Finding the model in a running script: the call to draw, with its real arguments."""
