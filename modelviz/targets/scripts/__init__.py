"""`modelviz run`: launches a script, and traces its model within the script's own process."""
