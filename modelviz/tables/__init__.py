"""The summary: the calls of a model as rows, for people and for programs."""
