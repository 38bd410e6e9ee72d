"""The ways to set out a panel in columns, chosen from its wiring."""
