"""What every JAX-based adapter shares: running a model to a jaxpr, and reading that."""
