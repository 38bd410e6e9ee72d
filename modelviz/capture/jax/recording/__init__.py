"""While a JAX model runs: noting its calls, its variables and its failure in the jaxpr."""
