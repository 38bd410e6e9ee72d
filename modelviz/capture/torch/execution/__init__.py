"""Running the kernels of a model: on shapes alone where that works, or else on real values."""
