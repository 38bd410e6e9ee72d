"""A folder to put on PYTHONPATH, so that each Python process of a script is watched."""
