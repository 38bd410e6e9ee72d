"""One HTML page on which to go inside any box of a model."""
