"""A workspace's quasars: their continua, latent map and catalogue."""
