"""What a run on real values needs in any framework."""
