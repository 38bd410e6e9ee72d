"""The first passes: a step for each expression that the user wrote, with its weights inside."""
