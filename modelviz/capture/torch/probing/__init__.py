"""A run on real values, through the recorder of a trace."""
