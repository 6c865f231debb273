"""The Campaigns screen."""
