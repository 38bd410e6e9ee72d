"""What the idioms are matched against, and the means to follow wires and regroup steps."""
