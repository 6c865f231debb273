"""The Inspect and Quasars screens."""
