"""Named dimensions: which axes of a trace depend on the `B` and `T` of `i64[B=1,T=128]`."""
