"""Finds a right-angled way for each line, around boxes and text."""
