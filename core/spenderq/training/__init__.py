"""Training either network on a user's own quasars."""
