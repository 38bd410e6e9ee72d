"""What boxes and frames say."""
