"""The Survey screen."""
