"""Runs a traced jaxpr on real values, op by op."""
