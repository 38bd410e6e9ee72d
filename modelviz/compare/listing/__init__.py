"""Gathering the differences into a short list, and writing it."""
