"""After a JAX model has run: turning its jaxpr into a graph."""
