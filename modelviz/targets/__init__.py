"""From a TARGET and its `--input` values on the command line to a traced model."""
