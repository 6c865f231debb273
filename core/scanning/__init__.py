"""The engine: from paths to stored results."""
