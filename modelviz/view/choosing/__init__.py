"""Decides which blocks are open, where they stand or in a panel."""
