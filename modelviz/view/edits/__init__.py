"""The touches that an author gives a figure. docs/editing.md describes them."""
